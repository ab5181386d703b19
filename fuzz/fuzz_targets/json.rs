//! Summaries, baselines, probes, `-J` files and the JSON Lines of rccl-tests.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| nccl_gate_fuzz::exercise("{", bytes));
