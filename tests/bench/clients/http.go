// Fetches a page again and again. Usage: go-http URL SECONDS kept|new WORKERS
package main

import (
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
)

func main() {
	drive(must(strconv.Atoi(os.Args[4])), func() func() {
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: os.Args[3] == "new"}}
		return func() {
			response := must(client.Get(os.Args[1]))
			defer response.Body.Close()
			must(io.Copy(io.Discard, response.Body))
			if response.StatusCode != http.StatusOK {
				log.Fatal(response.Status)
			}
		}
	})
}
