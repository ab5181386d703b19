//! Text logs, NCCL's own lines and nvidia-smi listings.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| nccl_gate_fuzz::exercise("\n", bytes));
