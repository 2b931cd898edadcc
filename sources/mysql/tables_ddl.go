package mysql

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"go.uber.org/zap"

	"culvert/cdc"
	"culvert/formats/mysqlddl"
	"culvert/sources/snapshot"
)

// parseDDL returns what a query does to tables, under the names that the server stores.
func (r *reader) parseDDL(q query) []mysqlddl.Statement {
	statements := mysqlddl.Parse(q.text, q.database)
	for i := range statements {
		s := &statements[i]
		s.Table, s.To, s.Like = r.fold(s.Table), r.fold(s.To), r.fold(s.Like)
	}
	return statements
}

func (r *reader) fold(id cdc.TableID) cdc.TableID {
	if r.foldsNames {
		id.Database, id.Table = strings.ToLower(id.Database), strings.ToLower(id.Table)
	}
	return id
}

// followDDL applies a query to the tables.
func (r *reader) followDDL(ctx context.Context, q query, out *cdc.Collector) error {
	if err := r.sift(ctx, out); err != nil {
		return err
	}
	// vacated has the tables that lost their name in this query. A rename later in it may fill their place.
	vacated := map[cdc.TableID]bool{}
	if database := r.fold(cdc.TableID{Database: mysqlddl.DroppedDatabase(q.text)}).Database; database != "" {
		for _, id := range r.snapshot.Tables() {
			vacated[id] = id.Database == database
		}
	}
	for _, s := range r.parseDDL(q) {
		var err error
		switch {
		case s.Kind == mysqlddl.Rename:
			err = r.rename(&s, vacated, out)
		case !r.selects(s.Table) && !shadowName.MatchString(s.Table.Table):
		case s.Kind == mysqlddl.Create:
			err = r.create(ctx, &s, out)
		case s.Kind == mysqlddl.Alter:
			err = r.alter(&s, out)
		case s.Kind == mysqlddl.Drop:
			vacated[s.Table] = true
		case r.snapshot.Stage(s.Table) != snapshot.Waiting:
			r.empty(s.Table, out)
		}
		if err != nil {
			return fmt.Errorf("%s at %s: %w", s.Table, r.txn.start, err)
		}
	}
	for id, gone := range vacated {
		if gone {
			r.store(r.table(id), nil)
			r.snapshot.Forget(id)
		}
	}
	return nil
}

func (r *reader) changeBy(s *mysqlddl.Statement) change {
	return change{ddl: s.Text, at: r.nextPosition(), eventTime: r.txn.eventTime, altered: s.Kind == mysqlddl.Alter}
}

// empty notes that a table has no rows, so that the log alone gives it from here on.
func (r *reader) empty(id cdc.TableID, out *cdc.Collector) {
	if output := r.tracker.Current(id); output != nil {
		snapshot.Truncate(output, r.nextPosition(), r.txn.eventTime, out)
	}
	r.snapshot.Skip(id)
}

func (r *reader) create(ctx context.Context, s *mysqlddl.Statement, out *cdc.Collector) error {
	t := r.table(s.Table)
	if s.IfNotExists && (t.Stored != nil || r.snapshot.Knows(t.ID)) {
		return nil
	}
	next := definition{Charset: s.Charset}
	if model := r.tables[s.Like]; model != nil && model.Stored != nil {
		next = *model.Stored
	} else if next.Charset == "" {
		if err := r.ask(ctx, "read a database's character set", func(c *session) (err error) {
			next.Charset, err = c.databaseCharset(t.ID.Database)
			return err
		}); err != nil {
			return err
		}
	}
	isNew := t.Version == 0
	if next.Schema = s.Apply(next.Schema, r.typing(next.Charset)); next.Schema == nil {
		r.store(t, nil)
	} else if err := r.adopt(t, next, r.changeBy(s), out); err != nil {
		return err
	}
	switch {
	case !r.selects(t.ID):
	case next.Schema == nil && r.Startup == "initial": // a snapshot brings the definition
		r.snapshot.Copy(t.ID)
	case isNew:
		r.snapshot.Skip(t.ID)
	default:
		r.empty(t.ID, out)
	}
	return nil
}

func (r *reader) alter(s *mysqlddl.Statement, out *cdc.Collector) error {
	t := r.table(s.Table)
	if (s.MovesRows || s.Computes() && r.Follow) && r.selects(t.ID) {
		r.env.Log.Warn("DDL has changed rows without logging them; a job in startup.mode = initial copies the table again", zap.Stringer("table", t.ID))
		r.include(t.ID)
	}
	if t.Stored == nil {
		return nil
	}
	next := definition{Charset: cmp.Or(s.Charset, t.Stored.Charset)}
	if next.Schema = s.Apply(t.Stored.Schema, r.typing(next.Charset)); next.Schema == nil {
		r.store(t, nil) // the table's next rows have it looked up
		return nil
	}
	return r.adopt(t, next, r.changeBy(s), out)
}

func (r *reader) rename(s *mysqlddl.Statement, vacated map[cdc.TableID]bool, out *cdc.Collector) error {
	if s.To == s.Table {
		return nil
	}
	moved := r.table(s.Table).Stored
	r.store(r.table(s.Table), nil)
	swaps := vacated[s.To] && shadowName.MatchString(s.Table.Table) && r.snapshot.Knows(s.To)
	vacated[s.Table], vacated[s.To] = r.selects(s.Table), false
	if r.selects(s.To) && !swaps { // other rows have come under this name
		if r.Startup != "initial" {
			r.empty(s.To, out)
		}
		r.include(s.To)
	}
	if moved == nil || !r.selects(s.To) && !shadowName.MatchString(s.To.Table) {
		r.store(r.table(s.To), nil)
		return nil
	}
	return r.adopt(r.table(s.To), *moved, r.changeBy(s), out)
}
