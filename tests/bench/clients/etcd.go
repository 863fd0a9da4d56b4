// Puts a key over gRPC again and again, in place of etcd's own benchmark, which Debian does not
// have. Usage: go-etcd URL SECONDS
package main

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"

	"golang.org/x/net/http2"
)

// One gRPC message of 13 bytes: a PutRequest, with its key in field 1 and its value in field 2.
const put = "\x00\x00\x00\x00\x0d" + "\x0a\x03key" + "\x12\x06value."

func dialPlainly(network, address string, _ *tls.Config) (net.Conn, error) {
	return net.Dial(network, address)
}

func main() {
	url := os.Args[1] + "/etcdserverpb.KV/Put"
	drive(16, func() func() {
		client := http.Client{Transport: &http2.Transport{AllowHTTP: true, DialTLS: dialPlainly}}
		return func() {
			response := must(client.Post(url, "application/grpc", strings.NewReader(put)))
			defer response.Body.Close()
			must(io.Copy(io.Discard, response.Body))
			if response.Trailer.Get("Grpc-Status") != "0" {
				log.Fatal(response.Header, response.Trailer)
			}
		}
	})
}
