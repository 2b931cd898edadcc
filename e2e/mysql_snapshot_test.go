//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestMySQLM6OnlyAnAddedTableIsCopied(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *mysqlDatabase) {
		d.exec("CREATE TABLE one (k varchar(5) CHARACTER SET latin1 PRIMARY KEY, v int)", "INSERT INTO one VALUES ('a', 1), ('B', 2), ('c', 3), ('É', 4)",
			"CREATE TABLE two (at datetime(3) NOT NULL, b varbinary(4) NOT NULL, UNIQUE (at, b)) ENGINE MyISAM",
			"INSERT INTO two VALUES ('2020-01-01', 'x'), ('2020-01-01', 'y'), ('2021-01-01', 'a')")
		j := d.job("", fmt.Sprintf(`table-pattern = "%s[.](one|zz.*)", snapshot.split.size = 1`, d.name))
		d.drain(j)
		d.exec("UPDATE one SET v = 9 WHERE k = 'b'", "DELETE FROM two WHERE b = 'y'")
		j.edit("(one|", "(one|two|")
		d.drain(j)
		expectAnswer(t, "SELECT _row_kind, k, v FROM "+changesOf(j, "one")+" ORDER BY _position", "[[+I a 1] [+I B 2] [+I c 3] [+I É 4] [-U B 2] [+U B 9]]")
		expectAnswer(t, "SELECT _row_kind, b FROM "+changesOf(j, "two")+" ORDER BY _position", "[[+I x] [+I a]]")
	})
}

func TestMySQLKeylessSnapshotResumes(t *testing.T) {
	onBothServers(t, func(_ *testing.T, d *mysqlDatabase) {
		d.expectKeylessResumes(d.job("", "snapshot.split.size = 100"), func(j *job) { d.drain(j) })
	})
}

// A snapshot saves its last key as text, and the binlog's rows are compared with that, so each type must come back in its order.
func TestMySQLSnapshotResumesFromAnyKey(t *testing.T) {
	const count = 3000
	keys := []struct{ table, typ, ofID string }{
		{"dates", "date", "'1960-01-01' + INTERVAL id * 7 DAY"},
		{"datetimes", "datetime(6)", "'1999-12-31 23:59:59.999' + INTERVAL id MICROSECOND"},
		{"timestamps", "timestamp(3)", "'2020-03-29' + INTERVAL id * 1500000 MICROSECOND"},
		{"times", "time(1)", "SEC_TO_TIME(id * 90.5 - 250000)"},
		{"negatives", "mediumint", "id * 100 - 290000"},
		{"huge", "bigint unsigned", "18446744073709540000 + id"},
		{"decimals", "decimal(20, 4)", "id / 16 - 180"},
	}
	ids := make([]string, count)
	for id := range ids {
		ids[id] = fmt.Sprintf("(%d)", id)
	}
	onBothServers(t, func(t *testing.T, d *mysqlDatabase) {
		j := d.job("", "snapshot.split.size = 100")
		d.drain(j)
		d.exec("CREATE TABLE _ids_old (id int PRIMARY KEY)", "INSERT INTO _ids_old VALUES "+strings.Join(ids, ", "))
		for _, key := range keys {
			// A table that is renamed into the job is copied.
			hidden := "_" + key.table + "_old"
			d.exec("CREATE TABLE "+hidden+" (k "+key.typ+" PRIMARY KEY, id int, v int)", "INSERT INTO "+hidden+" SELECT "+key.ofID+", id, 0 FROM _ids_old",
				"RENAME TABLE "+hidden+" TO "+key.table)
			j.edit("job.mode", "read_limit.rows_per_second = 100, job.mode")
			r := j.start()
			r.await("a part of "+key.table, func() bool { return countFilesOf(j, key.table) > 0 })
			r.crash()
			expectAnswer(t, fmt.Sprintf("SELECT count(*) < %d FROM %s", count, changesOf(j, key.table)), "[[true]]")
			d.exec("UPDATE " + key.table + " SET v = 1")
			j.edit("read_limit.rows_per_second = 100, ", "")
			d.drain(j)
			// Each row is inserted once, and ends at 1: by an update if it was copied before that, and else with none.
			expectAnswer(t, "SELECT count(*), count(*) FILTER (story = '+I0-U0+U1') > 0, count(*) FILTER (story NOT IN ('+I1', '+I0-U0+U1')) FROM "+
				"(SELECT string_agg(_row_kind || v, '' ORDER BY _position) story FROM "+changesOf(j, key.table)+" GROUP BY id)", fmt.Sprintf("[[%d true 0]]", count))
		}
	})
}
