package file

import (
	"bufio"
	"slices"
	"unsafe"

	"culvert/internal/memory"
	"culvert/internal/store"
)

// A spool holds the backlogs of one lane. They share its memory and its one file, so that
// thousands of them make no garbage, and spill with a few large writes.
type spool struct {
	holding
	folder string
	arena  memory.Arena
	// pieces counts those that the arena has given, and fresh lists the backlogs that got them.
	pieces int
	fresh  []*backlog
	file   *store.Scratch // nil until the first spill
	end    int64
}

func newSpool(folder string) *spool {
	s := &spool{folder: folder}
	s.free = s.spill
	return s
}

// add appends rows that appendRow has made, and returns the memory that the spool then holds.
func (s *spool) add(q *backlog, rows []byte) (held int) {
	before := len(q.pieces)
	if before == 0 {
		s.fresh = append(s.fresh, q)
	}
	q.pieces, q.size = s.arena.Keep(q.pieces, rows), q.size+len(rows)
	s.pieces += len(q.pieces) - before
	return s.arena.Held() + s.pieces*int(unsafe.Sizeof(rows))
}

func (s *spool) spill() (held int, err error) {
	if s.file == nil {
		if s.file, err = store.NewScratch(s.folder); err != nil {
			return s.held, err
		}
	}
	out := bufio.NewWriterSize(s.file, 256<<10)
	for _, q := range s.fresh {
		start := s.end
		for _, piece := range q.pieces {
			_, _ = out.Write(piece) // Flush reports the error
			s.end += int64(len(piece))
		}
		if q.pieces = nil; s.end > start {
			q.extents = append(q.extents, extent{start, s.end - start})
		}
	}
	s.fresh, s.pieces = nil, 0
	s.arena.Release()
	return 0, out.Flush()
}

// take empties a backlog into buffer. With forget it also frees the disk space, which close does at less cost.
func (s *spool) take(q *backlog, buffer []byte, forget bool) ([]byte, error) {
	rows := slices.Grow(buffer[:0], q.size)
	for _, e := range q.extents {
		start := len(rows)
		rows = rows[:start+int(e.size)]
		if _, err := s.file.ReadAt(rows[start:], e.offset); err != nil {
			return nil, err
		}
		if forget {
			s.file.Forget(e.offset, e.size)
		}
	}
	for _, piece := range q.pieces {
		rows = append(rows, piece...)
	}
	*q = backlog{}
	return rows, nil
}

// close drops every backlog. The spool can then be used again.
func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
	}
	s.arena.Release()
	s.pieces, s.fresh, s.file, s.end = 0, nil, nil, 0
}
