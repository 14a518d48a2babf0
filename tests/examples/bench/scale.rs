//! A large load: 20 tokens, 5,000 mounts, 50,000 routes and 100,000 objects, still and churning.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use hostkeel_tests::certs::Certificate;
use hostkeel_tests::imds::Imds;
use hostkeel_tests::process::{Background, shell};
use hostkeel_tests::server::{Request, Response, Server};
use nix::mount::{MsFlags, mount};

use crate::host::{Host, MOUNT_FAULT, ROUTE_FAULT};
use crate::measure::{cpu_during, mebibytes, row, spread, status};

const LIFETIME: i64 = 20;
const MOUNT_CHURN: &str = "mount --bind /mnt/main /mnt/pods/0; umount /mnt/pods/0";
const ROUTE_CHURN: &str = "ip route add 100.127.0.0/24 via 192.0.2.3; ip route del 100.127.0.0/24";

pub fn run(host: &Host) {
    many_sections();
    for n in 0..5000 {
        let target = format!("/mnt/pods/{n}");
        fs::create_dir_all(&target).unwrap();
        mount(Some("/mnt/main"), target.as_str(), None::<&str>, MsFlags::MS_BIND, None::<&str>).unwrap();
    }
    let route = |n| format!("route add 100.96.{}.{}/32 via 192.0.2.{}\n", n / 250, n % 250, 2 + n % 200);
    let neighbour = |n| format!("neighbour add 192.0.2.{n} lladdr 02:00:00:00:00:01 dev near\n");
    fs::write("/mnt/routes", (2..202).map(neighbour).chain((0..50_000).map(route)).collect::<String>())
        .unwrap();
    shell("ip -batch /mnt/routes");

    let (imds, ca) = (Imds::fresh(LIFETIME), Certificate::authority("store", 1));
    let store = Server::start_on("127.0.0.1:0", Some(ca.issue(&["127.0.0.1"], 1).server_config()), blob_page);
    let tokens: String = (2..20).map(|n| imds.section_for(&format!("t{n}"), &format!("r{n}"))).collect();
    let more = format!(
        "[route.pods]\nwithin = '100.96.0.0/11'\n[backup.main]\nurl = '{}/account/c/'\ntoken = 'storage'\nca = 'ca'\n",
        store.url
    );
    let mut agent = Host::agent(&(Host::config(&imds) + &tokens + &more));
    agent.write("ca", &ca.pem);
    let start = Instant::now();
    agent.start();
    agent.cli(&["wait", "token", "backup", "route", "mount:main"]).success();
    row("At scale: start until all is judged", format!("{:.1} s", start.elapsed().as_secs_f64()));

    let (pid, gap) = (agent.pid(), Duration::from_millis(1500));
    let phase = |name: &str| {
        let [cpu] = cpu_during([pid], || sleep(Duration::from_secs(60)));
        let (now, peak) = (mebibytes(pid, "VmRSS"), mebibytes(pid, "VmHWM"));
        row(
            &format!("At scale, {name}"),
            format!("{now:.1} MiB resident, {peak:.1} at the peak, {cpu:.2}% of a core"),
        );
        row(
            "  read-only remount to journal entry",
            spread(host.time_fault("mount:events", MOUNT_FAULT, 30, gap)),
        );
        row(
            "  blackhole route to journal entry",
            spread(host.time_fault("route:peers", ROUTE_FAULT, 30, gap)),
        );
    };
    phase("still");
    let repeat = |commands| {
        let script = format!("while :; do {commands}; sleep 0.05; done");
        Background::spawn(Command::new("bash").args(["-c", &script]))
    };
    let _mounts = repeat(MOUNT_CHURN);
    phase("under mount churn");
    let _routes = repeat(ROUTE_CHURN);
    phase("under mount and route churn");

    let requests = imds.server.requests();
    let gap_before = |(n, request): (usize, &Request)| {
        let previous =
            requests[..n].iter().rfind(|earlier| earlier.query("resource") == request.query("resource"))?;
        Some(request.at - previous.at)
    };
    let longest = requests.iter().enumerate().filter_map(gap_before).max().unwrap();
    row(
        "At scale: longest gap between refreshes",
        format!("{:.1} s, for tokens of {LIFETIME} s", longest.as_secs_f64()),
    );
}

fn many_sections() {
    let imds = Imds::caching(86400);
    let section = |n| {
        let file = format!("[file.f{n}]\nsource = '/mnt/ca.crt'\ntargets = ['run/files/{n}']\n");
        imds.section_for(&format!("t{n}"), &format!("r{n}")) + &file
    };
    let mut agent = Host::agent(&(Host::config(&imds) + &String::from_iter((0..200).map(section))));
    agent.start();
    agent.cli(&["wait", "token", "file"]).success();
    let mut threads = 0_f64;
    for _ in 0..40 {
        sleep(Duration::from_secs(1));
        threads = threads.max(status(agent.pid(), "Threads"));
    }
    row(
        "400 sections",
        format!("{threads} threads at most, {:.1} MiB resident", mebibytes(agent.pid(), "VmRSS")),
    );
}

/// Azure Blob's List Blobs, for a container of 100,000 objects.
fn blob_page(request: &Request) -> Response {
    let number = |key| request.query(key).and_then(|text| text.parse::<usize>().ok());
    let first = number("marker").unwrap_or(0);
    let end = (first + number("maxresults").unwrap_or(5000)).min(100_000);
    let now = httpdate::fmt_http_date(SystemTime::now());
    let blob = |n| {
        format!(
            "<Blob><Name>{n}/backup</Name><Properties><Last-Modified>{now}</Last-Modified><Content-Length>1</Content-Length></Properties></Blob>"
        )
    };
    let (blobs, next): (String, _) =
        ((first..end).map(blob).collect(), if end < 100_000 { end.to_string() } else { String::new() });
    Response::new(
        200,
        format!(
            "<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker>{next}</NextMarker></EnumerationResults>"
        ),
    )
}
