fn main() -> std::process::ExitCode {
    mcp_routerd::run()
}
