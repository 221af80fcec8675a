fn main() -> std::process::ExitCode {
    redfence::cli::main()
}
