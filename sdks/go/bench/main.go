// Bench prints events a second. sdks/bench runs it.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"setline"
)

func main() {
	var size, callers int
	var seconds float64
	_, err := fmt.Sscan(strings.Join(os.Args[1:], " "), &size, &callers, &seconds)
	check(err)
	client, err := setline.New(setline.Config{})
	check(err)
	event := setline.EventInput{User: "acme", EventType: "invoice.paid"}
	check(json.Unmarshal([]byte(os.Getenv("PAYLOAD")), &event.Payload))

	var accepted atomic.Int64
	var running sync.WaitGroup
	started := time.Now()
	for range callers {
		running.Add(1)
		go func() {
			defer running.Done()
			for time.Since(started).Seconds() < seconds {
				accepted.Add(int64(publish(client, event, size)))
			}
		}()
	}
	running.Wait()
	fmt.Println(float64(accepted.Load()) / time.Since(started).Seconds())
}

func publish(client *setline.Client, event setline.EventInput, size int) int {
	if size == 1 {
		_, err := client.Event.Publish(context.Background(), "bench", "acme", event)
		check(err)
		return 1
	}
	results, err := client.Event.PublishBatch(context.Background(), "bench", slices.Repeat([]setline.EventInput{event}, size))
	check(err)
	return len(slices.DeleteFunc(results, func(result setline.BatchResult) bool { return result.ID == "" }))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
