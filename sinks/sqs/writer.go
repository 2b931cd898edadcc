package sqs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"

	"culvert/cdc"
	"culvert/checkpoint"
	"culvert/formats/changelog"
	"culvert/formats/encode"
	"culvert/internal/guard"
	"culvert/internal/retry"
	"culvert/pipeline"
)

var (
	errEmpty     = errors.New("the message is empty, which SQS forbids: use format json")
	errForbidden = errors.New("the message holds a control character or a nested value's separator, which SQS forbids: use format json")
)

// writer makes messages of one lane's rows, and gives them to its outboxes.
type writer struct {
	target *target
	lane   int
	stream *encode.Stream
	reject pipeline.Reject

	ctx  context.Context
	fail context.CancelCauseFunc
	// sending counts the senders at work. Between turns their goroutines wait on spare, and keep
	// the deep stacks that the SDK has grown, until the next checkpoint.
	sending, goroutines sync.WaitGroup
	spare               chan *outbox

	tables   map[*cdc.Schema]table
	outboxes map[string]*outbox
	// round counts the periodic checkpoints.
	round uint64
}

type table struct {
	*labels
	outbox *outbox
}

func (w *writer) table(s *cdc.Schema) (t table, err error) {
	if t, known := w.tables[s]; known {
		return t, nil
	}
	name, err := w.target.queueOf(s)
	if err != nil {
		return t, retry.Permanent(err)
	}
	if t.labels, err = w.target.newLabels(s); err != nil {
		return t, retry.Permanent(err)
	}
	if w.outboxes[name] == nil {
		q, err := w.target.queue(w.ctx, name)
		if err != nil {
			return t, err
		}
		w.outboxes[name] = &outbox{writer: w, queue: q, behind: map[string][]message{}}
	}
	t.outbox = w.outboxes[name]
	w.tables[s] = t
	return t, nil
}

func (w *writer) startSender(o *outbox) {
	w.sending.Add(1)
	select {
	case w.spare <- o:
	default:
		w.goroutines.Go(func() { w.serve(o) })
	}
}

func (w *writer) serve(o *outbox) {
	for o != nil {
		if err := guard.Call(o.work); err != nil {
			w.fail(err)
		}
		w.sending.Done()
		select {
		case o = <-w.spare:
		case <-w.ctx.Done():
			return
		}
	}
}

// dismissSenders ends a drained writer's goroutines, which would otherwise stay as many as in its worst burst.
func (w *writer) dismissSenders() {
	close(w.spare)
	w.goroutines.Wait()
	w.spare = make(chan *outbox)
}

// failWith lets a call's context end its waits. The caller runs the result when the call returns.
func (w *writer) failWith(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { w.fail(context.Cause(ctx)) })
}

func (w *writer) Write(ctx context.Context, b *cdc.Batch) error {
	defer w.failWith(ctx)()
	t, err := w.table(b.Schema)
	if err != nil {
		return err
	}
	defer t.outbox.flush()
	var split string
	var place []byte
	err = w.stream.Each(b, w.reject, func(encoded encode.Message) (err error) {
		row, op := encoded.Row+encoded.Rows-1, w.opOf(b, encoded)
		m := message{group: t.rowGroup(b, row)}
		if m.attributes, err = t.rowAttributes(op, b, row); err != nil {
			return encode.Dirty{Cause: err}
		}
		if info := &b.Rows[row]; t.fifo {
			if place == nil || splitOf(info) != split {
				split = splitOf(info)
				place = w.origin(t, split)
			}
			m.place = string(info.Position.Append(place))
		}
		if op == opTruncate {
			return w.postAlone(t.outbox, m, encoded.Body)
		}
		return w.post(t.outbox, m, encoded.Body)
	})
	if err != nil {
		return err
	}
	return context.Cause(w.ctx)
}

var (
	eventOps = [...]string{changelog.Insert: "insert", changelog.Update: "update", changelog.Delete: "delete", changelog.Truncate: opTruncate}
	rowOps   = [...]string{cdc.Insert: "insert", cdc.UpdateBefore: "update_before", cdc.UpdateAfter: "update", cdc.Delete: "delete", cdc.Truncate: opTruncate}
)

// opOf names what the body says.
func (w *writer) opOf(b *cdc.Batch, m encode.Message) string {
	if encode.IsCDC(w.target.options.Format) {
		return eventOps[changelog.EventAt(b, m.Row, m.Rows == 2).Op]
	}
	return rowOps[b.Rows[m.Row].Kind]
}

// origin digests what tells apart two messages of one position. It leaves room to append that.
func (w *writer) origin(t table, detail string) []byte {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", w.target.env.Route(w.lane), t.table, detail))
	return hex.AppendEncode(make([]byte, 0, 24+cdc.PositionWidth), digest[:12])
}

// post gives m its body and puts it in line, or returns encode.Dirty if the queue would never take it.
func (w *writer) post(o *outbox, m message, body []byte) (err error) {
	size, q := len(body)+m.attributes.size, o.queue
	switch {
	case len(body) == 0:
		return encode.Dirty{Cause: errEmpty}
	case size <= q.limit && hasForbidden(body):
		return encode.Dirty{Cause: errForbidden}
	case size <= q.limit:
		m.body = string(body)
	case w.target.payloads == nil:
		return encode.Dirty{Cause: fmt.Errorf("the message has %d bytes, and queue %s takes at most %d: set large_payload_bucket", size, q.name, q.limit)}
	default:
		o.flush()
		if m, err = w.target.offload(w.ctx, m, body); err != nil {
			return err
		}
		if m.size() > q.limit {
			return encode.Dirty{Cause: fmt.Errorf("the attributes have %d bytes, and queue %s takes at most %d", m.attributes.size, q.name, q.limit)}
		}
	}
	return o.add(m)
}

// postAlone sends a message that concerns every key: after the lane's earlier ones are acknowledged,
// and before its later ones leave.
func (w *writer) postAlone(o *outbox, m message, body []byte) error {
	o.flush()
	if err := w.drain(); err != nil {
		return err
	}
	if err := w.post(o, m, body); err != nil {
		return err
	}
	o.flush()
	return w.drain()
}

func (w *writer) drain() error {
	w.sending.Wait()
	return context.Cause(w.ctx)
}

func (w *writer) Alter(ctx context.Context, e *cdc.AlterTableEvent) error {
	if !w.target.options.EmitSchemaChanges {
		return nil
	}
	body := w.target.format.AlterMessage(e)
	if body == nil {
		return nil
	}
	defer w.failWith(ctx)()
	t, err := w.table(e.New)
	if err != nil {
		return err
	}
	// A change that rows revealed has the position of the first of them.
	m := message{group: t.tableGroup(), place: string(e.Position.Append(w.origin(t, opDDL+string(body))))}
	if m.attributes, err = t.tableAttributes(opDDL); err != nil {
		err = encode.Dirty{Cause: err}
	} else {
		err = w.postAlone(t.outbox, m, body)
	}
	if errors.As(err, new(encode.Dirty)) {
		return retry.Permanent(fmt.Errorf("cannot send the schema change of %s: %w", e.New.Table, err))
	}
	return err
}

func (w *writer) Prepare(ctx context.Context, cut pipeline.Cut) (prepared pipeline.Prepared, err error) {
	defer w.failWith(ctx)()
	if err := w.drain(); err != nil {
		return prepared, err
	}
	if w.dismissSenders(); w.target.salter == nil {
		return prepared, nil
	}
	switch cut {
	case pipeline.Periodic:
		w.round++
		prepared.State, err = w.target.salter.state(w.round)
	case pipeline.Stopping:
		prepared.State = checkpoint.State{saltKey: nil} // nothing is left to replay
	case pipeline.Finished:
	}
	return prepared, err
}

func (w *writer) Close() error {
	w.fail(nil)
	w.goroutines.Wait()
	for _, o := range w.outboxes {
		o.free(o.held)
	}
	return nil
}
