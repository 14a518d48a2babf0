fn main() -> std::process::ExitCode {
    hostkeel::main()
}
