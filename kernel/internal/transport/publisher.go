package transport

import (
	"slices"
	"strings"
	"sync"

	"github.com/go-zeromq/zmq4"
)

const (
	maxTopics     = 256
	maxTopicBytes = 1024
)

// Publisher is a PUB socket that drops nothing for a subscriber that keeps reading.
type Publisher struct {
	socket
	welcome func(topic string) [][]byte

	order sync.Mutex // all subscribers see one order
}

// ListenPublisher binds a Publisher. What welcome returns is the first message
// of each new subscription.
func ListenPublisher(at Endpoint, welcome func(topic string) [][]byte) (*Publisher, error) {
	pub := &Publisher{welcome: welcome}
	return pub, pub.listen(at, zmq4.Pub, pub.subscribe)
}

// subscribe handles ZMTP 3.0's form: one frame, of 1 or 0 and then the topic.
func (pub *Publisher) subscribe(p *peer, frames [][]byte) {
	if len(frames) != 1 || len(frames[0]) == 0 || len(frames[0]) > maxTopicBytes {
		return
	}
	on, topic := frames[0][0] == 1, string(frames[0][1:])
	pub.order.Lock()
	defer pub.order.Unlock()
	p.topics = slices.DeleteFunc(p.topics, func(t string) bool { return t == topic })
	if on && len(p.topics) < maxTopics {
		p.topics = append(p.topics, topic)
		p.send(zmq4.NewMsgFrom(pub.welcome(topic)...))
	}
}

// Publish queues frames for those who subscribed to a prefix of the first one.
func (pub *Publisher) Publish(frames [][]byte) {
	msg, subject := zmq4.NewMsgFrom(frames...), string(frames[0])
	pub.order.Lock()
	defer pub.order.Unlock()
	for _, p := range pub.currentPeers() {
		if slices.ContainsFunc(p.topics, func(topic string) bool { return strings.HasPrefix(subject, topic) }) {
			p.send(msg)
		}
	}
}
