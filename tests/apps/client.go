// Fetches a URL from many goroutines at once, each time on a new connection.
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
)

func fetch(client *http.Client, url string) {
	response, err := client.Get(url)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || string(body) != "hello" {
		log.Fatal(response.Status, string(body), err)
	}
}

func main() {
	if os.Args[1] == "serve" {
		log.Fatal(http.ListenAndServe(":80", http.HandlerFunc(
			func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, "hello") })))
	}
	goroutines, _ := strconv.Atoi(os.Args[2])
	each, _ := strconv.Atoi(os.Args[3])
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	var group sync.WaitGroup
	var done int64
	for i := 0; i < goroutines; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for k := 0; k < each; k++ {
				fetch(client, os.Args[1])
				atomic.AddInt64(&done, 1)
			}
		}()
	}
	group.Wait()
	fmt.Println(done)
}
