// Publishes a message to a queue and waits to consume it, again and again, in place of RabbitMQ's
// PerfTest, which Debian does not have. Usage: go-amqp URL SECONDS
package main

import (
	"context"
	"log"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"
)

func main() {
	message := amqp.Publishing{Body: make([]byte, 1024)}
	drive(8, func() func() {
		channel := must(must(amqp.Dial(os.Args[1])).Channel())
		queue := must(channel.QueueDeclare("", false, false, true, false, nil)).Name
		deliveries := must(channel.Consume(queue, "", true, true, false, false, nil))
		return func() {
			err := channel.PublishWithContext(context.Background(), "", queue, false, false, message)
			if err != nil || len((<-deliveries).Body) != len(message.Body) {
				log.Fatal("a message was lost: ", err)
			}
		}
	})
}
