//! The example `sftp-to-database.yaml` while its table is locked, against OpenSSH and PostgreSQL.

mod services {
    use std::fs::{self, File};
    use std::io::Write;
    use std::process::Stdio;
    use std::time::{Duration, SystemTime};

    use stoplog_scenarios::{Process, eventually};
    use stoplog_testing::{OpenSsh, Postgres};

    use crate::place::Place;

    const FILES: usize = 3000;
    const ROWS_EACH: usize = 10;
    const POSTS: usize = 200;
    /// Twice the example's threshold: the queue before the sink, and its loop for retries.
    const MOST_TAKEN: usize = 1000;

    fn write_flow(place: &Place, sftp: &OpenSsh, database: &Postgres) {
        let mut flow = include_str!("../../../docs/examples/sftp-to-database.yaml").to_owned();
        let changes = [
            ("sftp.example.com", "127.0.0.1".to_owned()),
            ("'22'", format!("'{}'", sftp.port)),
            ("sftp.user, value: edge", format!("sftp.user, value: {}", sftp.user)),
            ("jdbc:postgresql://localhost/warehouse", database.url()),
            ("database.user, value: edge", "database.user, value: postgres".to_owned()),
            ("Listening Port: 8081", "Listening Port: 0".to_owned()),
        ];
        for (example, here) in changes {
            assert!(flow.contains(example), "{example}");
            flow = flow.replace(example, &here);
        }
        place.write("flow.yaml", flow);
    }

    fn deliver_files(place: &Place) {
        fs::create_dir(place.path("landing")).unwrap();
        for number in 0..FILES {
            let ids = number * ROWS_EACH..(number + 1) * ROWS_EACH;
            let rows = String::from_iter(ids.map(|id| format!("{id},order {id}\n")));
            let mut file = File::create(place.path(&format!("landing/{number}.csv"))).unwrap();
            file.write_all(format!("id,note\n{rows}").as_bytes()).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_hours(48)).unwrap();
        }
    }

    fn start(place: &Place) -> Process {
        let mut command = place.command(
            "run flow.yaml --set stoplog.status.sample.interval=50ms \
             --set stoplog.alert.backpressure.time=1s",
        );
        Process::start(command.env("DATABASE_PASSWORD", "unused"))
    }

    #[test]
    fn a_locked_table_holds_back_only_its_own_flow_and_loses_no_row() {
        let place = Place::open_to_all();
        let sftp = OpenSsh::start(&place.path("")).unwrap();
        let database = Postgres::start(&place.path("postgres")).unwrap();
        let sql = |statement| database.sql(statement).unwrap();
        let count = |directory| fs::read_dir(place.path(directory)).map_or(0, Iterator::count);
        sql("CREATE TABLE orders (id integer PRIMARY KEY, note text)");
        write_flow(&place, &sftp, &database);
        deliver_files(&place);

        let mut rival = database.psql().stdin(Stdio::piped()).spawn().unwrap();
        writeln!(rival.stdin.as_ref().unwrap(), "BEGIN; LOCK TABLE orders;").unwrap();
        let locks = "SELECT count(*) FROM pg_locks WHERE relation = 'orders'::regclass";
        eventually("the table is locked", || sql(locks) == "1");

        for life in 0..2 {
            let mut node = start(&place);
            node.wait_for(&["alert: ", "under back pressure", "the cause is Load"]);
            let mut client = node.connect("Listen");
            (0..POSTS).for_each(|_| assert_eq!(client.post(&[], b"reading").unwrap().status, 200));
            eventually("the posts are written", || count("out") >= (life + 1) * POSTS);
            let taken = FILES - count("landing");
            assert!((500..=MOST_TAKEN).contains(&taken), "{taken} files were taken");
            node.kill();
        }

        let mut node = start(&place);
        node.wait_for(&["is running"]);
        drop(rival.stdin.take());
        assert!(rival.wait().unwrap().success());
        eventually("loading has begun", || sql("SELECT count(*) FROM orders") != "0");
        node.kill();

        let (_node, rows) = (start(&place), FILES * ROWS_EACH);
        let whole = format!("{rows}|0|{}", rows - 1);
        let right = "SELECT count(*), min(id), max(id) FROM orders WHERE note = 'order ' || id";
        eventually("every row is there", || count("landing") == 0 && sql(right) == whole);
        assert_eq!(sql("SELECT count(*) FROM orders"), rows.to_string());
        assert_eq!(count("rejected"), 0);
    }
}
