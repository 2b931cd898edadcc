package mysql

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"time"

	"go.uber.org/zap"

	"culvert/cdc"
	"culvert/formats/mysqlddl"
	"culvert/internal/retry"
)

const tablePrefix = "table/"

var (
	systemDatabases = []string{"mysql", "sys", "information_schema", "performance_schema"}
	// helperName matches the tables that gh-ost, pt-online-schema-change and LHM work with.
	helperName = regexp.MustCompile(`^(_.+_(gho|ghc|ghk|del|new|old)|lhm[na]_.+)$`)
	// shadowName matches an altered copy of a table, which has the same rows when it takes the table's place.
	shadowName = regexp.MustCompile(`^(_.+_new|.+_(gho|ghost|shadow)|lhmn_.+)$`)
)

// A definition is how the server stores a table. Each column's SourceType names its character set.
type definition struct {
	Schema *cdc.Schema `json:"schema"`
	// Charset is that of a new column which names none.
	Charset string `json:"charset"`
}

// A table is the saved state of a table that the job reads, or of a shadow that may replace one.
type table struct {
	ID cdc.TableID `json:"id"`
	// Stored is the definition at the reader's position. It is nil if that is unknown, or the table is gone.
	Stored *definition `json:"stored,omitempty"`
	// Version is that of the output's schema, or 0 before there is one.
	Version int `json:"version,omitempty"`

	name string
	// rows counts those read in the current transaction.
	rows int64
	// sieve gathers changes while the snapshot is partway through the table.
	sieve *cdc.Batch
}

// selects reports whether the job reads a table. A pattern never takes in system tables or a migration's helpers.
func (s *source) selects(id cdc.TableID) bool {
	return s.selection.Names(id) ||
		s.selection.Matches(id) && !slices.Contains(systemDatabases, id.Database) && !helperName.MatchString(id.Table)
}

// typing gives the columns of a table with this default character set.
func (s *source) typing(charset string) mysqlddl.Typing {
	return func(t mysqlddl.Type, name string) cdc.Column {
		if t.IsText() || t.Labels != nil {
			t.Charset = cmp.Or(t.Charset, charset)
		}
		c := t.Column(name)
		switch {
		case s.Narrow && t.Name == "tinyint" && t.Length == 1 && !t.Unsigned:
			c.Type = cdc.Of(cdc.Bool)
		case s.TimeAsText && t.Name == "time":
			c.Type = cdc.Of(cdc.String)
		}
		return c
	}
}

func (r *reader) table(id cdc.TableID) *table {
	t := r.tables[id]
	if t == nil {
		t = &table{ID: id, name: id.String()}
		r.tables[id] = t
	}
	return t
}

// store sets a table's definition, and saves the table.
func (r *reader) store(t *table, stored *definition) {
	t.Stored = stored
	clear(r.bindings)
	if stored == nil && t.Version == 0 {
		r.changes[tablePrefix+t.name] = nil
		if t.rows == 0 {
			delete(r.tables, t.ID)
		}
		return
	}
	r.tables[t.ID] = t
	r.changes[tablePrefix+t.name], _ = json.Marshal(t) // plain data
}

// include starts to read a table that has rows already.
func (r *reader) include(id cdc.TableID) {
	if r.Startup == "initial" {
		r.snapshot.Copy(id)
	} else {
		r.snapshot.Skip(id)
	}
}

// A change is the moment of a new definition. ddl is empty if the server described it.
type change struct {
	ddl       string
	at        cdc.Position
	eventTime int64
	// altered says that the new columns have the ids of the stored ones. Otherwise they are matched by name.
	altered bool
}

// adopt makes next a table's definition, and moves the output's schema along if the job follows changes.
func (r *reader) adopt(t *table, next definition, c change, out *cdc.Collector) error {
	shape := *next.Schema
	shape.Table, shape.Columns, shape.Origin = t.ID, slices.Clone(shape.Columns), nil
	next.Schema = &shape
	defer r.store(t, &next)
	if !r.selects(t.ID) {
		renumber(t.Stored, &shape, c.altered)
		return nil
	}
	base := r.tracker.Current(t.ID)
	// Once a key column is renamed or dropped, DDL has kept track of the key.
	if key, err := r.selection.PrimaryKey(&shape); err == nil {
		shape.PrimaryKey = key
	} else if base == nil {
		return retry.Permanent(err)
	} else if !c.altered {
		shape.PrimaryKey, _ = r.selection.PrimaryKey(base)
	}
	if base == nil {
		base = r.tracker.Observe(r.tracker.First(&shape), c.at, c.eventTime, out)
	}
	t.Version = base.Version
	if !r.Follow {
		if !base.SameShape(&shape) && (t.Stored == nil || !t.Stored.Schema.SameShape(&shape)) {
			r.env.Log.Warn("a table's columns have changed, and its rows keep the starting ones: set schema-changes.enabled = true to follow",
				zap.Stringer("table", t.ID))
		}
		renumber(t.Stored, &shape, c.altered)
		return nil
	}
	if !c.altered {
		shape = *mysqlddl.Replacing(base, &shape)
	}
	// DDL and the server spell types differently, so only two results of DDL are compared that closely.
	if len(cdc.Diff(base, &shape)) > 0 || !slices.Equal(base.PrimaryKey, shape.PrimaryKey) || c.altered && !mysqlddl.SameTable(t.Stored.Schema, &shape) {
		base = r.tracker.Alter(base, &shape, c.ddl, c.at, c.eventTime, out)
		t.Version = base.Version
	}
	for i, known := range base.Columns {
		shape.Columns[i].ID, shape.Columns[i].Former = known.ID, known.Former
	}
	return nil
}

// heedOptions brings the saved tables in line with a job file that may have been edited.
func (r *reader) heedOptions(out *cdc.Collector) error {
	for _, id := range r.snapshot.Tables() {
		t := r.tables[id]
		if t == nil || t.Stored == nil || t.Version == 0 {
			continue
		}
		stored, output := *t.Stored.Schema, r.tracker.Current(id)
		stored.Columns = slices.Clone(stored.Columns)
		for i, c := range stored.Columns {
			stored.Columns[i].Type = r.typing("")(mysqlddl.ParseType(c.SourceType), c.Name).Type
		}
		// While changes are not followed, the stored columns have ids of their own.
		apart := r.Follow && len(cdc.Diff(output, &stored)) > 0
		if !apart && stored.SameShape(t.Stored.Schema) {
			continue
		}
		if r.Follow && !output.SameShape(&stored) {
			r.env.Log.Warn("earlier rows lack a table's present columns; a job in startup.mode = initial copies it again", zap.Stringer("table", id))
			r.include(id)
		}
		now := change{at: rowPosition(r.at.Failovers, r.at.place), eventTime: time.Now().UnixMicro()}
		if err := r.adopt(t, definition{&stored, t.Stored.Charset}, now, out); err != nil {
			return err
		}
	}
	return nil
}

// renumber gives ids to the columns of a definition that the catalog does not follow, and notes its renames.
func renumber(old *definition, next *cdc.Schema, altered bool) {
	for i := range next.Columns {
		c := &next.Columns[i]
		if altered {
			if at := old.Schema.IndexOfID(c.ID); at >= 0 && old.Schema.Columns[at].Name != c.Name {
				c.Former = append(slices.Clone(c.Former), old.Schema.Columns[at].Name)
			}
		}
		c.ID = i + 1
	}
}
