package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.uber.org/zap"

	"culvert/cdc"
	"culvert/checkpoint"
	"culvert/formats"
	"culvert/internal/retry"
	"culvert/pipeline"
)

//nolint:staticcheck // SeaTunnel's wording, which people search for and alerts match.
var errEvolutionOff = errors.New("Received AlterTableEvent but schema_evolution_enabled=false at this sink. " +
	"Either set schema_evolution_enabled=true to handle schema changes, " +
	"or set schema-changes.enabled=false at the CDC source to suppress them.")

// writer routes one lane's rows to a file per schema and folder. Each stays open until it is
// full or the checkpoint comes, however the rows interleave.
type writer struct {
	*target
	reject pipeline.Reject
	files  *fileSet
	spool  *spool
	tables map[*cdc.Schema]*table
	state  checkpoint.State
	// folders counts the routes since the last checkpoint.
	folders int

	// Scratch space of one Write.
	key     []byte
	touched []*route
	encoded []byte
	// picked is for a batch that goes to several files, and waited for the rows of a backlog.
	picked, waited cdc.Batch
}

// table is a schema that had rows since the last checkpoint.
type table struct {
	*layout
	routes map[string]*route // by the folder below the table's
	input  *cdc.Schema
	// checker is set if the format is columnar, and so may have backlogs.
	checker formats.Checker
	idle    bool // no rows since the last checkpoint
}

// route is one folder of one schema.
type route struct {
	folder  string
	file    *openFile // nil until a row needs one
	rows    []int     // of the batch in hand
	backlog *backlog  // nil if rows go straight to the file
}

func (t *target) Writer(lane int, reject pipeline.Reject) (pipeline.Writer, error) {
	t.writers.Add(1)
	w := &writer{
		target: t, reject: reject, files: newFileSet(t, lane), spool: newSpool(t.env.SpoolDir),
		tables: map[*cdc.Schema]*table{}, state: checkpoint.State{},
	}
	if t.Format == binaryFormat {
		return &copier{writer: w}, nil
	}
	return w, nil
}

func (w *writer) Write(ctx context.Context, b *cdc.Batch) error {
	defer w.files.failWith(ctx)()
	t, err := w.table(ctx, b.Schema)
	if err != nil {
		return err
	}
	w.routeRows(t, b)
	defer t.release()
	shaped := t.project(b)
	// A row that is to wait must be rejected now, while its dead letter can still have the source's record.
	var suspect *cdc.Batch
	if slices.ContainsFunc(w.touched, func(r *route) bool { return r.backlog != nil }) && t.checker.Check(shaped, 0, b.Len()) != nil {
		suspect = shaped
	}
	for _, r := range w.touched {
		if r.backlog != nil {
			w.postpone(t, r, b, suspect)
		} else if err := w.writeRoute(t, r, b, shaped); err != nil {
			return err
		}
		if err := w.files.relieve(); err != nil {
			return err
		}
	}
	// Only now, because catching up takes over the memory that shaped shows.
	most := min(maxBacklogBytes, int(w.env.Memory.Limit()/8/w.writers.Load()))
	for _, r := range w.touched {
		if r.backlog == nil || r.backlog.size < most {
			continue
		}
		rows, err := w.spool.take(r.backlog, nil, true)
		if err == nil {
			err = w.catchUp(t, r, rows)
		}
		if err == nil && r.file != nil {
			err = w.files.free(&r.file.holding)
		}
		if t.shrink(); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) table(ctx context.Context, schema *cdc.Schema) (*table, error) {
	if t := w.tables[schema]; t != nil {
		t.idle = false
		return t, nil
	}
	l, err := w.newLayout(schema)
	if err != nil {
		return nil, retry.Permanent(err)
	}
	if err := w.prepareFolder(ctx, l.folder); err != nil {
		return nil, err
	}
	// Every lane reports the folder, so that it is in the checkpoint of whichever has files first.
	w.state[folderKey(l.folder)] = []byte("true")
	if l.partitions != nil && len(l.partitions.missing) > 0 {
		w.env.Log.Warn("no record has held these partition columns yet, so they count as null",
			zap.Stringer("table", schema.Table), zap.Strings("columns", l.partitions.missing))
	}
	t := &table{layout: l, routes: map[string]*route{}, input: schema}
	if w.format.columnar {
		idle, err := l.newWriter(io.Discard)
		if err != nil {
			return nil, err
		}
		t.checker = idle.(formats.Checker)
	}
	w.tables[schema] = t
	return t, nil
}

// routeRows gives each row to a route, and lists those routes in w.touched.
func (w *writer) routeRows(t *table, b *cdc.Batch) {
	w.touched = w.touched[:0]
	for row := 0; row < b.Len(); {
		end := row + 1
		switch {
		case t.partitions == nil:
			end = b.Len()
		case w.format.changes && b.IsUpdatePair(row):
			end++ // both images go where the new one belongs
		}
		r, err := w.route(t, b, end-1)
		if err == nil && len(r.rows) == 0 {
			w.touched = append(w.touched, r)
		}
		for ; row < end; row++ {
			if err != nil {
				w.reject(b, row, err)
			} else {
				r.rows = append(r.rows, row)
			}
		}
	}
}

func (w *writer) route(t *table, b *cdc.Batch, row int) (_ *route, err error) {
	w.key = w.key[:0]
	if t.partitions != nil {
		if w.key, err = t.partitions.appendFolder(w.key, b, row); err != nil {
			return nil, err
		}
	}
	if r := t.routes[string(w.key)]; r != nil {
		return r, nil
	}
	r := &route{folder: t.folder}
	if t.partitions != nil {
		if r.folder, err = joinBelow(t.folder, string(w.key), defaultPartition); err != nil {
			return nil, fmt.Errorf("partition columns %q: %w", w.PartitionBy, err)
		}
	}
	if w.folders++; w.format.columnar && w.folders > w.files.directFolders() {
		r.backlog = new(backlog)
	}
	t.routes[string(w.key)] = r
	return r, nil
}

// writeRoute writes a route's rows of b, which shaped shows as the files hold them.
func (w *writer) writeRoute(t *table, r *route, b, shaped *cdc.Batch) (err error) {
	rest := r.rows
	r.rows = r.rows[:0]
	step := len(rest)
	if step > 2 { // a small part of file_size at a time, even where text is several times the values' size
		step = int(max(2, int64(w.FileSize)/32/int64(1+shaped.Size()/b.Len())))
	}
	for len(rest) > 0 {
		if r.file == nil {
			if r.file, err = w.files.create(t.layout, r.folder); err != nil {
				return err
			}
		}
		n := min(len(rest), step)
		if !w.SingleFile {
			n = min(n, w.BatchSize-r.file.rows)
		}
		// An update's two images move on together, unless they are all that this file would hold.
		full := false
		if n < len(rest) && rest[n] == rest[n-1]+1 && b.IsUpdatePair(rest[n-1]) {
			if full = !w.SingleFile && r.file.rows+n == w.BatchSize; full && r.file.rows+n > 1 {
				n--
			} else {
				n++
			}
		}
		err = w.writeRows(t, r.file, b, shaped, rest[:n])
		if rest = rest[n:]; err == nil && (full || w.files.isFull(r.file)) {
			err, r.file = w.files.finish(r.file), nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) writeRows(t *table, f *openFile, b, shaped *cdc.Batch, rows []int) error {
	if len(rows) < b.Len() {
		w.picked.Reset(t.schema)
		defer w.picked.Truncate(0)
		w.picked.AppendRows(shaped, rows)
		shaped = &w.picked
	}
	return w.files.write(f, shaped, func(row int, cause error) { w.reject(b, rows[row], cause) })
}

// Alter closes no file: other splits may still send rows of the old schema.
func (w *writer) Alter(_ context.Context, e *cdc.AlterTableEvent) error {
	if err := w.shrink(e.Old); err != nil || e.Refines() {
		return err
	}
	if !w.SchemaEvolution {
		return retry.Permanent(errEvolutionOff)
	}
	return retry.Permanent(checkPartitionsKept(slices.Concat(expandList(w.PartitionBy, e.Old), w.timeColumns), e))
}

// shrink frees the large buffers of a schema that is unlikely to fill them.
func (w *writer) shrink(old *cdc.Schema) error {
	const large = 4 << 20
	if t := w.tables[old]; t != nil {
		for _, r := range t.routes {
			if r.file == nil || r.file.held < large {
				continue
			}
			if err := w.files.free(&r.file.holding); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) Prepare(ctx context.Context, cut pipeline.Cut) (pipeline.Prepared, error) {
	if w.SingleFile && cut == pipeline.Stopping {
		return pipeline.Prepared{}, pipeline.ErrNotUntilFinished
	}
	defer w.files.failWith(ctx)()
	if err := w.finishBacklogs(); err != nil {
		return pipeline.Prepared{}, err
	}
	files, err := w.files.sealAll()
	if err != nil {
		return pipeline.Prepared{}, err
	}
	for schema, t := range w.tables {
		if t.idle {
			delete(w.tables, schema)
		}
		t.idle = true
		clear(t.routes)
	}
	prepared := pipeline.Prepared{Files: files, State: w.state}
	w.state, w.folders = checkpoint.State{}, 0
	return prepared, nil
}

func (w *writer) Close() error {
	w.spool.close()
	w.files.abandon()
	return nil
}
