fn main() -> std::process::ExitCode {
    portkeeper::cli::main()
}
