//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"culvert/internal/testbed"
)

// M6, and the whole promise: writes and DDL go on during and after the snapshot, and culvert is killed again and again.
func TestMySQLRandomLoadThroughKills(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *mysqlDatabase) {
		load := newRandomLoad(d.liveDatabase, "varchar(9) COLLATE utf8mb4_general_ci", 8000)
		// The rate limit stretches the snapshot over several kills.
		j := d.job("read_limit.rows_per_second = 6000", "snapshot.split.size = 250")
		moments := rand.New(rand.NewPCG(*seed, 8))
		load.during(func() {
			for kill := range 14 {
				if kill == 9 {
					j.edit("read_limit.rows_per_second = 6000", "")
				}
				r := j.start()
				r.await("the start", func() bool { return strings.Contains(r.Output(), "reading the binlog") })
				time.Sleep(time.Duration(100+moments.IntN(700)) * time.Millisecond)
				r.crash()
			}
		})
		d.drain(j)
		load.expectExact(j)
		j.tool(0, "verify")
	})
}

func TestMySQLFrozenThenFollowed(t *testing.T) {
	onBothServers(t, func(_ *testing.T, d *mysqlDatabase) {
		d.expectFrozenThenFollowed(d.job("", "schema-changes.enabled = false"), "MODIFY b bigint", func(j *job) { d.drain(j) })
	})
}

// The remedies that dirty values name must work on a job that has state.
func TestMySQLNarrowTypesCanBeWidened(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *mysqlDatabase) {
		d.exec("CREATE TABLE t (id int PRIMARY KEY, flag tinyint(1), span time)", "INSERT INTO t VALUES (1, 1, '01:00:00'), (2, 9, '02:00:00')")
		const narrow = "int_type_narrowing = true, time_as_string = false"
		j := d.job("", narrow)
		d.drain(j)
		d.exec("INSERT INTO t VALUES (3, 0, '-01:30:00')")
		d.drain(j)
		expectAnswer(t, "SELECT flag, typeof(span) FROM "+changesOf(j, "t"), "[[true TIME]]")
		j.edit(narrow, "")
		d.drain(j)
		j.tool(0, "dlq", "replay")
		d.expectRebuilt(j, "t")
	})
}

func TestMySQLM1M2SchemaOfEachMoment(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *mysqlDatabase) {
		d.exec("CREATE TABLE t (id int PRIMARY KEY, a int, b int)", "CREATE TABLE u LIKE t", "CREATE TABLE p LIKE t", "CREATE TABLE again LIKE t",
			"ALTER TABLE p PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (5), PARTITION high VALUES LESS THAN MAXVALUE)",
			"CREATE TABLE stamped LIKE t", "INSERT INTO stamped VALUES (1, 1, 1)",
			"INSERT INTO p VALUES (1, 1, 1), (9, 9, 9)", "INSERT INTO u VALUES (1, 1, 1)", "INSERT INTO again VALUES (1, 1, 1)")
		j, frozen, late := d.job("", ""), d.job("", "schema-changes.enabled = false"), d.job("", "startup.mode = latest")
		for _, each := range []*job{j, frozen, late} {
			d.drain(each)
		}
		d.exec("INSERT INTO t VALUES (1, 10, 20)", "ALTER TABLE t MODIFY b int AFTER id", "INSERT INTO t (id, a, b) VALUES (2, 11, 21)",
			"ALTER TABLE t DROP a, MODIFY b bigint", "INSERT INTO t VALUES (3, 22)",
			"CREATE TRIGGER noise BEFORE INSERT ON p FOR EACH ROW SET @x = 1",
			"CREATE TABLE _t_gho LIKE t", "ALTER TABLE _t_gho ADD c varchar(5) DEFAULT 'new', CHANGE b renamed bigint",
			"INSERT INTO _t_gho (id, renamed) SELECT id, b FROM t", "RENAME TABLE t TO _t_del, _t_gho TO t", "DROP TABLE _t_del",
			"INSERT INTO t VALUES (4, 23, 'four')",
			"CREATE TABLE next AS SELECT 7 AS id, 'other' AS s", "RENAME TABLE u TO _u_old, next TO u",
			"ALTER TABLE p DROP PARTITION low", "ALTER TABLE stamped ADD at datetime DEFAULT CURRENT_TIMESTAMP",
			"DROP TABLE again", "CREATE TABLE again (id int PRIMARY KEY, s text)", "INSERT INTO again VALUES (2, 'x')")
		for _, each := range []*job{j, frozen, late} {
			d.drain(each)
		}
		for _, each := range []*job{j, late} {
			expectAnswer(t, "SELECT id, a, b, renamed, c FROM "+changesOf(each, "t")+" ORDER BY _position",
				"[[1 10 20 NULL NULL] [2 11 21 NULL NULL] [3 NULL 22 NULL NULL] [4 NULL NULL 23 four]]")
		}
		d.expectRebuilt(j, "t", "u", "p", "again")
		expectAnswer(t, j.viewSQL()+`SELECT "at" FROM "`+d.name+`.stamped"`, fmt.Sprint(d.rows("SELECT at FROM stamped")[1:]))
		expectAnswer(t, "SELECT COLUMNS('^[a-z]') FROM "+changesOf(frozen, "t")+" ORDER BY _position", "[[1 10 20] [2 11 21] [3 NULL 22] [4 NULL NULL]]")
	})
}

// M3. Each value is read once by the snapshot and once from the binlog.
func TestMySQLM3Values(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *mysqlDatabase) {
		cases := [][3]string{
			{"bigint unsigned", "18446744073709551615", "18446744073709551615"}, {"bigint", "-9223372036854775808", "-9223372036854775808"},
			{"tinyint(1)", "9", "9"}, {"mediumint", "-8388608", "-8388608"}, {"int(12) unsigned zerofill", "4294967295", "4294967295"},
			{"time", "'-01:30:00'", "-01:30:00"}, {"time(1)", "'-838:59:58.5'", "-838:59:58.5"}, {"time(4)", "'-00:00:00.0001'", "-00:00:00.0001"},
			{"time(6)", "'23:59:59.000001'", "23:59:59.000001"}, {"date", "'0000-00-00'", null}, {"date", "'1000-02-28'", "1000-02-28"},
			{"datetime", "'0000-00-00 00:00:00'", null}, {"datetime(5)", "'9999-12-31 23:59:59.99999'", "9999-12-31 23:59:59.99999"},
			{"timestamp(3) NULL", "'2024-01-01 20:00:00.123'", "2024-01-02 04:00:00.123"}, {"timestamp NULL", "0", null},
			{"year", "2155", "2155"}, {"year", "0", "0"}, {"float", "16777215", "16777215.0"}, {"float(7,2)", "1.1", "1.1"}, {"double", "0.1e0 + 0.2e0", "0.30000000000000004"},
			{"decimal(38,10)", "-1234567890123456789012345678.0123456789", "-1234567890123456789012345678.0123456789"},
			{"decimal(50,2) zerofill", "0.5", "0.50"}, {"decimal(65,0)", "-" + strings.Repeat("9", 65), "-" + strings.Repeat("9", 65)}, {"decimal(3,3)", "-0.001", "-.001"},
			{"bit(1)", "1", "true"}, {"bit(12)", "0x0141", `\x01A`}, {"binary(3)", "'a'", `a\x00\x00`}, {"blob", "0xff00", `\xFF\x00`},
			{"char(100) CHARACTER SET utf8mb4", "'😀 '", "😀"}, {"varchar(300)", "''", ""}, {"longtext", "NULL", null},
			{"varchar(9) CHARACTER SET gbk", "'中文'", "中文"}, {"text CHARACTER SET latin1", "'€é'", "€é"}, {"char(9) CHARACTER SET utf16", "'😀a'", "😀a"},
			{"tinytext CHARACTER SET ujis", "'é日ｱ'", "é日ｱ"}, {"char(3) CHARACTER SET sjis", "'表ｱ'", "表ｱ"}, {"char(3) CHARACTER SET keybcs2", "'Č'", "Č"},
			{"enum('a','it''s','中') CHARACTER SET gbk", "'中'", "中"}, {"set('a','b','c')", "'c,a'", "a,c"},
			{"point", "POINT(0, 0)", `\x00\x00\x00\x00\x01\x01` + strings.Repeat(`\x00`, 19)},
		}
		if d.mariadb {
			cases = append(cases, [][3]string{
				{"uuid", "'123e4567-e89b-12d3-a456-426655440000'", "123e4567-e89b-12d3-a456-426655440000"},
				{"inet6", "'2001:db8::'", "2001:db8::"}, {"inet4", "'10.1.0.0'", "10.1.0.0"}, {"json", `'{"a":1.0}'`, `{"a":1.0}`}, {"text UNIQUE", "UUID()", ""},
			}...)
		} else {
			document := `{"a": [1, -70000, 1.0, 1e100, 0.00001, 1e-20, 18446744073709551615, null, true], "bb": {"c": "é\n\u0001"}}`
			cases = append(cases, [][3]string{
				{"json", "'" + strings.ReplaceAll(document, `\`, `\\`) + "'", document}, {"char(3) CHARACTER SET gb18030", "'😀中'", "😀中"},
				{"json", "JSON_ARRAY(1.50, DATE '2020-01-02', TIME '-01:02:03', TIMESTAMP '2020-01-02 03:04:05', REPEAT('x', 70000), CAST(REPEAT('y', 60) AS BINARY))", ""},
			}...)
		}
		var columns, values []string
		for i, c := range cases {
			columns, values = append(columns, fmt.Sprintf("c%d %s", i, c[0])), append(values, c[1])
		}
		insert := "SET sql_mode = ''; INSERT INTO %s VALUES (" + strings.Join(values, ", ") + ")"
		d.exec("CREATE TABLE copied ("+strings.Join(columns, ", ")+")", fmt.Sprintf(insert, "copied"),
			"CREATE TABLE odd (id int PRIMARY KEY, d date)", "SET sql_mode = ''; INSERT INTO odd VALUES (1, '2024-00-00')")
		j := d.job("", `server-time-zone = "Asia/Shanghai"`)
		d.drain(j)
		d.exec(fmt.Sprintf(insert, "copied"), "CREATE TABLE created ("+strings.Join(columns, ", ")+")", fmt.Sprintf(insert, "created"),
			"SET sql_mode = ''; INSERT INTO odd VALUES (2, '2024-02-00'), (3, NULL); UPDATE odd SET d = '2024-01-01' WHERE id = 1")
		d.drain(j)
		rows, err := testbed.Query("FROM " + changesOf(j, "copied") + " UNION ALL FROM " + changesOf(j, "created"))
		if noError(t, err); len(rows) != 3 {
			t.Fatalf("got %d rows, want 3", len(rows))
		}
		for i, c := range cases {
			want := c[2]
			if want == "" && c[1] != "''" { // only the server knows; the snapshot has its word
				want = rows[0][i]
			}
			for _, row := range rows {
				if got := row[i]; strings.Replace(got, "-0.", "-.", 1) != want && c[1] != "UUID()" {
					t.Errorf("%s: got %.100q ... %q, want %.100q", c[0], got, got[max(0, len(got)-120):], want)
				}
			}
		}
		expectAnswer(t, "SELECT _row_kind, id FROM "+changesOf(j, "odd")+" ORDER BY _position", "[[+I 3] [+U 1]]")
		expectText(t, j.tool(0, "dlq", "list"), "not in the calendar")
		correctLetters(j, "2024-02-00", "2024-02-01", "2024-00-00", "0000-00-00")
		j.tool(0, "dlq", "replay")
		expectAnswer(t, j.viewSQL()+`FROM "`+d.name+`.odd" ORDER BY id`, "[[1 2024-01-01] [2 2024-02-01] [3 NULL]]")
	})
}

func TestMySQLM7Transactions(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *mysqlDatabase) {
		d.exec("CREATE TABLE t (id int PRIMARY KEY, v longtext)", "CREATE TABLE big LIKE t")
		j := d.job("", "")
		d.drain(j)
		compress := "SET binlog_transaction_compression = ON"
		if d.mariadb {
			compress = "SET GLOBAL log_bin_compress = ON"
		}
		xa := func(id int, then string) string {
			return fmt.Sprintf("XA START '%[1]s%[2]d'; INSERT INTO t VALUES (%[2]d, 'xa'); XA END '%[1]s%[2]d'; ", d.name, id) + strings.ReplaceAll(then, "?", fmt.Sprintf("'%s%d'", d.name, id))
		}
		noError(t, d.server.Exec(t.Context(), d.name, xa(1, "XA PREPARE ?; XA ROLLBACK ?; ")+xa(2, "XA COMMIT ? ONE PHASE; ")+xa(3, "XA PREPARE ?")))
		d.drain(j)
		expectAnswer(t, "SELECT id FROM "+changesOf(j, "t"), "[[2]]")
		const thousand = "(WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 999) SELECT n FROM s)"
		noError(t, d.server.Exec(t.Context(), d.name, fmt.Sprintf("XA COMMIT '%s3'; INSERT INTO t VALUES (4, REPEAT('é', 5e6)); UPDATE t SET v = CONCAT('x', v) WHERE id = 4; "+
			"%s; INSERT INTO big SELECT a.n * 1000 + b.n, REPEAT(MD5(b.n), 30) FROM %s a, %[3]s b WHERE a.n < 150; %s",
			d.name, compress, thousand, strings.Replace(compress, "= ON", "= OFF", 1))))

		// Checkpoints fall inside the large transaction, and a kill follows one.
		j.edit("job.mode", "read_limit.rows_per_second = 30000, job.mode")
		r := j.start()
		r.await("a part of the transaction", func() bool { return countFilesOf(j, "big") > 0 })
		r.crash()
		expectAnswer(t, "SELECT count(*) < 150000 FROM "+changesOf(j, "big"), "[[true]]")
		j.edit("read_limit.rows_per_second = 30000, ", "")
		d.drain(j)
		expectAnswer(t, "SELECT count(*), count(DISTINCT id), count(DISTINCT _position) FROM "+changesOf(j, "big"), "[[150000 150000 150000]]")
		expectAnswer(t, "SELECT id, length(v) FROM "+changesOf(j, "t")+" ORDER BY _position", "[[2 2] [3 2] [4 5000000] [4 5000000] [4 5000001]]")

		other := d.job("", fmt.Sprintf(`table-pattern = "%s[.](t|zz.*)", startup.mode = latest`, d.name))
		d.drain(other)
		noError(t, d.server.Exec(t.Context(), d.name, "SET binlog_row_image = MINIMAL; DELETE FROM big WHERE id = 1; SET binlog_format = STATEMENT; DELETE FROM t WHERE id = 2"))
		j.endsWith(1, "binlog_row_image = FULL")
		other.endsWith(1, "binlog_format = ROW")
	})
}

func TestMySQLStartAndStopModes(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *mysqlDatabase) {
		status := "SHOW BINARY LOG STATUS"
		if d.mariadb {
			status = "SHOW MASTER STATUS"
		}
		offset := func(side string) string {
			at := d.rows(status)[1]
			return fmt.Sprintf("\n%[1]s.mode = specific, %[1]s.specific-offset { file = %q, pos = %s }", side, at[0], at[1])
		}
		d.exec("CREATE TABLE t (id int PRIMARY KEY, a int)", "INSERT INTO t VALUES (1, 1)")
		from := offset("startup")
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) // MariaDB logs whole seconds
		since := time.Now().Truncate(time.Second).UnixMilli()
		d.exec("INSERT INTO t VALUES (2, 2)")
		until := offset("stop")
		d.exec("INSERT INTO t VALUES (3, 3)")
		expect := func(options, want string) {
			t.Helper()
			j := d.job("job.mode = BATCH", "stop.mode = latest\n"+options)
			j.start().finish()
			expectAnswer(t, "SELECT list(id || ':' || a ORDER BY _position) FROM "+changesOf(j, "t"), want)
		}
		expect("", "[[['1:1', '2:2', '3:3']]]")
		expect(from+until, "[[['2:2']]]")
		expect(fmt.Sprintf("startup.mode = timestamp, startup.timestamp = %d", since), "[[['2:2', '3:3']]]")

		// Once DDL follows the start, today's columns no longer tell what the rows mean.
		d.exec("ALTER TABLE t MODIFY a int FIRST", "SET GLOBAL binlog_row_metadata = FULL")
		d.job("", from).endsWith(1, "binlog_row_metadata = FULL")
		from = offset("startup")
		d.exec("INSERT INTO t (id, a) VALUES (4, 40)", "SET GLOBAL binlog_row_metadata = DEFAULT", "ALTER TABLE t MODIFY id int FIRST", "INSERT INTO t VALUES (5, 50)")
		expect(from, "[[['4:40', '5:50']]]")
		expect("startup.mode = earliest", "[[['1:1', '2:2', '3:3', '4:40', '5:50']]]")
		expectText(t, d.job("", "").tool(0, "preview", "--rows", "5"), "50")
	})
}

func TestMySQLCheckNamesWhatIsMissing(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *mysqlDatabase) {
		d.exec("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)", "CREATE USER "+d.name+" IDENTIFIED BY 'hunter2'")
		j := d.job("job.mode = BATCH", fmt.Sprintf(`table-names = ["%[1]s.t"], username = %[1]s, password = "hunter3", stop.mode = latest`, d.name))
		output := j.tool(1, "check", "--connect")
		expectText(t, output, "check username and password")
		j.edit("hunter3", "hunter2")
		d.exec("SET GLOBAL binlog_row_image = NOBLOB")
		defer d.exec("SET GLOBAL binlog_row_image = FULL")
		output += j.tool(1, "check", "--connect")
		if expectText(t, output, "binlog_row_image", "REPLICATION SLAVE", "REPLICATION CLIENT", "GRANT SELECT", "LOCK TABLES"); strings.Contains(output, "hunter") {
			t.Errorf("a password is in:\n%s", output)
		}
		for _, remedy := range strings.Split(output, ": run ")[1:] {
			statement, _, _ := strings.Cut(remedy, ";")
			d.exec(statement)
		}
		j.tool(0, "check", "--connect")
		j.start().finish()
		// The grants that SeaTunnel asks for do too.
		d.exec(fmt.Sprintf("REVOKE LOCK TABLES ON %[1]s.* FROM %[1]s; GRANT RELOAD ON *.* TO %[1]s", d.name))
		j.start().finish()
		expectAnswer(t, "SELECT count(*) FROM "+changesOf(j, "t"), "[[2]]")

		j.edit(d.name+`", username`, d.name+`?sslMode=VERIFY_CA", username`)
		if d.mariadb {
			expectText(t, j.tool(1, "check", "--connect"), "offers no TLS")
			return
		}
		expectText(t, j.tool(1, "check", "--connect"), "ssl.ca")
		j.edit("stop.mode", fmt.Sprintf("ssl.ca = %q, stop.mode", filepath.Join(d.server.Dir, "ca.pem")))
		j.tool(0, "check", "--connect")
		j.edit("VERIFY_CA", "VERIFY_IDENTITY") // the server made its certificate itself, for no host
		expectText(t, j.tool(1, "check", "--connect"), "certificate")
	})
}

func TestMySQLM4M5PurgeAndFailover(t *testing.T) {
	for name, start := range map[string]func(...string) (*testbed.MySQLServer, error){"MySQL": testbed.StartMySQL, "MariaDB": testbed.StartMariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary, err := start()
			noError(t, err)
			replica, err := start("server-id=2", "log-slave-updates")
			noError(t, err)
			t.Cleanup(func() { primary.Kill(); replica.Kill() })
			d := newMySQLDatabase(t, primary)
			purge := func() {
				d.exec("FLUSH BINARY LOGS")
				for len(d.rows("SHOW BINARY LOGS")) > 2 { // MariaDB keeps a file for a moment
					logs := d.rows("SHOW BINARY LOGS")
					d.exec("PURGE BINARY LOGS TO '" + logs[len(logs)-1][0] + "'")
					time.Sleep(50 * time.Millisecond)
				}
			}
			d.exec("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
			j, stale := d.job("", ""), d.job("", "")
			d.drain(stale)

			// M4: the checkpoint follows a binlog that has nothing for the job.
			r := j.start()
			d.catchUp(j, r)
			d.exec("FLUSH BINARY LOGS", "FLUSH BINARY LOGS")
			logs := d.rows("SHOW BINARY LOGS")
			r.await("a checkpoint in the last binlog", func() bool { return strings.Contains(j.tool(0, "state", "show", "--json"), logs[len(logs)-1][0]) })
			r.crash()

			host, port, _ := strings.Cut(primary.Addr, ":")
			follow := fmt.Sprintf("CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %s, MASTER_USER = '%s', MASTER_PASSWORD = '%s'", host, port, testbed.MySQLUser, testbed.MySQLPassword)
			if !d.mariadb {
				follow = strings.ReplaceAll(strings.Replace(follow, "MASTER TO", "REPLICATION SOURCE TO", 1), "MASTER", "SOURCE") + ", SOURCE_SSL = 1"
			}
			noError(t, replica.Exec(t.Context(), "", follow+"; START REPLICA"))
			awaitReplica := func(id int) {
				d.exec(fmt.Sprintf("INSERT INTO t VALUES (%d)", id))
				// The subquery fails, for giving two rows, until the row is there.
				check := fmt.Sprintf("SET @x = (SELECT 1 UNION ALL SELECT 2 FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM t WHERE id = %d))", id)
				for deadline := time.Now().Add(patience); replica.Exec(t.Context(), d.name, check) != nil; time.Sleep(20 * time.Millisecond) {
					if time.Now().After(deadline) {
						t.Fatalf("the replica does not follow:\n%s", replica.Output())
					}
				}
			}
			setOnBoth := func(settings ...string) {
				for _, setting := range settings {
					d.exec("SET GLOBAL " + setting)
					noError(t, replica.Exec(t.Context(), "", "SET GLOBAL "+setting))
				}
			}
			awaitReplica(2)
			if !d.mariadb {
				// M5: with no GTIDs, a position means nothing on another server.
				j.edit(primary.Addr, replica.Addr)
				j.endsWith(1, "belongs to another server")
				j.edit(replica.Addr, primary.Addr)
				setOnBoth("enforce_gtid_consistency = ON", "gtid_mode = OFF_PERMISSIVE", "gtid_mode = ON_PERMISSIVE")
			}
			awaitReplica(3)
			d.drain(j)
			if !d.mariadb { // only now, since it keeps the server from giving transactions that have no GTID
				setOnBoth("gtid_mode = ON")
				replica.Set("gtid-mode=ON", "enforce-gtid-consistency=ON")
			}
			awaitReplica(4)
			d.drain(j)
			purge()
			stale.endsWith(1, "purged")

			// M5: the replica takes over the address while the job runs.
			r = j.start()
			d.catchUp(j, r)
			awaitReplica(5)
			noError(t, replica.Exec(t.Context(), "", "STOP REPLICA; RESET REPLICA ALL"))
			primary.Kill()
			replica.Terminate()
			replica.Addr = primary.Addr
			noError(t, replica.Start())
			d.db.SetMaxIdleConns(0)
			d.exec("INSERT INTO t VALUES (6)")
			d.catchUp(j, r)
			r.crash()
			d.exec("INSERT INTO t VALUES (7)")
			d.drain(j)
			expectAnswer(t, "SELECT list(id ORDER BY _position) FROM "+changesOf(j, "t"), "[[[1, 2, 3, 4, 5, 6, 7]]]")
			j.tool(0, "verify")
		})
	}
}

func TestMySQLM7HugeTransactionInBoundedMemory(t *testing.T) {
	onBothServers(t, func(t *testing.T, d *mysqlDatabase) {
		d.exec("CREATE TABLE t (id int PRIMARY KEY, v text)")
		j := d.job("", "")
		r := j.start()
		d.catchUp(j, r)
		d.exec("INSERT INTO t WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 199) " +
			"SELECT a.n * 200 + b.n, REPEAT(MD5(a.n * 200 + b.n), 250) FROM s a, s b")
		d.catchUp(j, r)
		expectBoundedMemory(r)
		expectAnswer(t, "SELECT count(DISTINCT id), sum(length(v)) FROM "+changesOf(j, "t"), "[[40000 320000000]]")
	})
}
