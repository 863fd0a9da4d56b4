// The loop that the benchmark's Go clients share. Each is built from this file and its own.
package main

import (
	"fmt"
	"log"
	"os"
	"sort"
	"sync"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// drive repeats a step in each of several workers, for as many seconds as the second argument
// says. It prints the steps per second, the steps in all, and the 99th percentile in milliseconds.
func drive(workers int, prepare func() (step func())) {
	var group sync.WaitGroup
	var lock sync.Mutex
	var all []float64
	var steps []func()

	for len(steps) < workers {
		step := prepare()
		step() // makes the connection, before the clock starts
		steps = append(steps, step)
	}
	start := time.Now()
	end := start.Add(must(time.ParseDuration(os.Args[2] + "s")))
	for _, step := range steps {
		group.Add(1)
		go func(step func()) {
			defer group.Done()
			var own []float64
			for before := time.Now(); len(own) == 0 || before.Before(end); before = time.Now() {
				step()
				own = append(own, time.Since(before).Seconds())
			}
			lock.Lock()
			defer lock.Unlock()
			all = append(all, own...)
		}(step)
	}
	group.Wait()
	rate := float64(len(all)) / time.Since(start).Seconds()
	sort.Float64s(all)
	fmt.Println(rate, len(all), 1000*all[(len(all)*99+99)/100-1])
}
