//! The benchmark and the soak. Start it with `tests/bench`, which gives it namespaces of its own.

mod host;
mod measure;
mod peers;
mod scale;
mod soak;
mod usual;

fn main() {
    assert_eq!(nix::unistd::getppid().as_raw(), 1, "start this with tests/bench");
    let words: Vec<String> = std::env::args().skip(1).collect();
    let wants = |part: &str| words.is_empty() || words.iter().any(|word| word == part);
    let host = host::Host::new();
    if words.first().is_some_and(|word| word == "soak") {
        return soak::run(words.get(1).map_or(15, |minutes| minutes.parse().expect("minutes")));
    }
    if wants("peers") {
        usual::run(&host);
    }
    if wants("scale") {
        scale::run(&host);
    }
}
