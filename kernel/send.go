package kernel

import (
	"strings"

	"npulab/kernel/internal/jupyter"
	"npulab/repl/output"
)

// object is the content of a message.
type object = map[string]any

// reply answers a request. The status is "ok" unless content has another.
func (k *kernel) reply(r *request, content object) {
	if content["status"] == nil {
		content["status"] = "ok"
	}
	kind := strings.TrimSuffix(r.Type, "_request") + "_reply"
	r.socket.Send(r.from, k.codec.Encode(r.Prefix, kind, r.Message, content))
}

// refuse logs a message that cannot be served, and tells a client that waits for a reply.
func (k *kernel) refuse(r *request, name, reason string) {
	k.log.Printf("dropped a message of type %.40q: %s", r.Type, reason)
	if strings.HasSuffix(r.Type, "_request") {
		k.reply(r, errorContent(output.NewError(name, reason)))
	}
}

func errorContent(err *output.Error) object {
	content := output.Event{Kind: output.Failure, Error: err}.Fields()
	content["status"] = "error"
	return content
}

func (k *kernel) publish(parent *request, kind string, content object) {
	var message *jupyter.Message
	if parent != nil {
		message = parent.Message
	}
	k.iopub.Publish(k.codec.Encode([][]byte{[]byte(kind)}, kind, message, content))
}

func (k *kernel) publishStatus(parent *request, state string) {
	k.publish(parent, "status", object{"execution_state": state})
}

// publishOutput credits an event to the latest cell, even if a goroutine of an
// earlier one made it.
func (k *kernel) publishOutput(e output.Event) {
	parent := k.outputParent.Load()
	if parent == nil || parent.muted {
		return
	}
	content := e.Fields()
	if e.ID != "" {
		content["transient"] = object{"display_id": e.ID}
	}
	k.publish(parent, string(e.Kind), content)
}

// welcome tells a new subscriber that it will miss nothing from now on.
func (k *kernel) welcome(topic string) [][]byte {
	return k.codec.Encode([][]byte{[]byte(topic)}, "iopub_welcome", nil, object{"subscription": topic})
}
