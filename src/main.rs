fn main() -> std::process::ExitCode {
    nccl_gate::cli::main()
}
