// Quickstart sets up a service, publishes an event, receives it and verifies it.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"setline"
)

func main() {
	ctx := context.Background()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))

	client := must(setline.New(setline.Config{})) // reads SETLINE_URL and SETLINE_API_KEY
	shop := must(client.Service.Create(ctx, setline.ServiceInput{Name: fmt.Sprint("go-shop-", time.Now().UnixNano())}))
	must(client.EventType.Create(ctx, shop.ID, setline.EventTypeInput{Name: "invoice.paid"}))
	must(client.User.Create(ctx, shop.ID, setline.UserInput{Name: "acme"}))
	channel := must(client.Channel.Create(ctx, shop.ID, "acme", setline.ChannelInput{
		URL:        "http://" + listener.Addr().String(),
		EventTypes: []string{"invoice.*"},
	}))

	verified := make(chan []byte, 1)
	receiver := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || setline.Verify(body, r.Header, channel.Secret) != nil {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		verified <- body
	})}
	go receiver.Serve(listener)
	defer receiver.Shutdown(ctx)

	must(client.Event.Publish(ctx, shop.ID, "acme", setline.EventInput{
		EventType: "invoice.paid",
		Payload:   map[string]int{"amount": 42},
	}))

	var message struct {
		Event string
		Data  struct{ Amount int }
	}
	if err := json.Unmarshal(<-verified, &message); err != nil {
		log.Fatal(err)
	}
	fmt.Println("verified", message.Event, "of", message.Data.Amount)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
