package mysql

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"culvert/internal/guard"
	"culvert/internal/retry"
)

const (
	headerSize = replication.EventHeaderSize
	blockBytes = 256 << 10
	// blocksAhead bounds how far the connection runs ahead of the lane.
	blocksAhead = 4
	heartbeat   = time.Second
)

// An event is one binlog event, without its header and checksum.
type event struct {
	kind     replication.EventType
	seconds  uint32
	serverID uint32
	// start and end are offsets in file. The events of a compressed transaction all have the whole one's.
	file       string
	start, end uint64
	body       []byte
}

// A block is a run of events, or else the position that the server accepted, or the error that ended the dump.
type block struct {
	events  []event
	data    []byte
	resumed *position
	err     error
}

// A dump is one connection that streams the binlog. Its goroutine checks, places and inflates the events.
type dump struct {
	blocks, spares chan *block
	cancel         context.CancelFunc
	done           chan struct{}
	// current is the block that the consumer is in, and taken counts its events so far.
	current *block
	taken   int
}

// startDump streams from a position. failure, if any, ended the dump before this one, and makes the retrier pause.
func (s *source) startDump(ctx context.Context, retrier *retry.Retrier, from position, replicaID uint32, failure error) *dump {
	d := &dump{blocks: make(chan *block, blocksAhead), spares: make(chan *block, blocksAhead+2), done: make(chan struct{}), current: new(block)}
	ctx, d.cancel = context.WithCancel(ctx)
	if replicaID == 0 {
		replicaID = 1<<30 + rand.Uint32N(1<<30)
	}
	go func() {
		defer close(d.done)
		f := &fetcher{dump: d, block: new(block)}
		var err error
		bug := guard.Call(func() error {
			// An error that outlasts the retrier is final. One in mid-stream is for the next dump to retry.
			if err = retry.Permanent(retrier.Do(ctx, "read the binlog", func() (err error) {
				if err, failure = failure, nil; err == nil {
					err = f.open(ctx, s.server, from, replicaID)
				}
				return err
			})); err == nil {
				defer f.session.close()
				err = f.run(ctx)
			}
			return nil
		})
		if bug != nil {
			err = retry.Permanent(bug)
		}
		f.block = &block{err: err}
		_ = f.flush(ctx) // fails only if nobody listens any more
	}()
	return d
}

func (d *dump) close() {
	d.cancel()
	<-d.done
}

// take returns the next event of the current block, or nil. It is valid until the next wait.
func (d *dump) take() *event {
	if d.taken == len(d.current.events) {
		return nil
	}
	d.taken++
	return &d.current.events[d.taken-1]
}

// wait moves to the next block, and reports false if it was interrupted.
func (d *dump) wait(ctx context.Context, wake <-chan struct{}) bool {
	select {
	case next := <-d.blocks:
		if cap(d.current.data) <= 4*blockBytes {
			select {
			case d.spares <- d.current:
			default:
			}
		}
		d.current, d.taken = next, 0
		return true
	case <-wake:
	case <-ctx.Done():
	}
	return false
}
