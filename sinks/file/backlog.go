package file

// A columnar file is only good if its row groups are large, and memory holds such groups for a few
// dozen files at most. The rows of a lane's further folders wait in backlogs, which spill to the spool
// folder, and are written one folder at a time: when a backlog is large enough, or at the checkpoint.

import (
	"culvert/cdc"
)

// maxBacklogBytes makes a fair row group.
const maxBacklogBytes = 32 << 20

// A backlog is rows as the sink got them, without their raw records: first those on disk, then those in memory.
type backlog struct {
	extents []extent
	pieces  [][]byte
	size    int
}

type extent struct{ offset, size int64 }

// postpone adds a route's rows of b to its backlog. If the format refuses some, suspect shows b as the files hold it.
func (w *writer) postpone(t *table, r *route, b, suspect *cdc.Batch) {
	rows := w.encoded[:0]
	for _, row := range r.rows {
		if suspect != nil {
			if cause := t.checker.Check(suspect, row, row+1); cause != nil {
				w.reject(b, row, cause)
				continue
			}
		}
		rows = appendRow(rows, b, row)
	}
	if r.rows = r.rows[:0]; cap(rows) <= 4*catchUpBytes {
		w.encoded = rows
	}
	w.files.account(&w.spool.holding, w.spool.add(r.backlog, rows))
}

// catchUpBytes is the size of the batches in which a backlog is written.
const catchUpBytes = 1 << 20

// catchUp writes the rows that were taken from a route's backlog.
func (w *writer) catchUp(t *table, r *route, rest []byte) (err error) {
	defer t.release()
	for b := &w.waited; len(rest) > 0 && err == nil; {
		b.Reset(t.input)
		for enough := len(rest) - catchUpBytes; len(rest) > max(enough, 0) || len(rest) > 0 && b.Rows[b.Len()-1].Kind == cdc.UpdateBefore; {
			r.rows = append(r.rows, b.Len())
			rest = readRow(b, rest)
		}
		if err = w.writeRoute(t, r, b, t.project(b)); err == nil {
			err = w.files.relieve()
		}
	}
	r.rows = nil
	return err
}

// finishBacklogs ends each file before it begins the next, so that one at a time is in memory.
func (w *writer) finishBacklogs() (err error) {
	var rows []byte
	for _, t := range w.tables {
		for _, r := range t.routes {
			if r.backlog == nil {
				continue
			}
			if rows, err = w.spool.take(r.backlog, rows, false); err == nil {
				err = w.catchUp(t, r, rows)
			}
			if err == nil && r.file != nil {
				err = w.files.finish(r.file)
			}
			if err != nil {
				return err
			}
		}
		t.shrink()
	}
	w.spool.close()
	w.files.account(&w.spool.holding, 0)
	return nil
}
