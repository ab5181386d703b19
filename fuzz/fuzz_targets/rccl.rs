//! The CSV of rccl-tests.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| nccl_gate_fuzz::exercise(
    "numCycle,collective,ranks,rankspernode,gpusperrank,size,type,redop,inplace,time,algbw,busbw,#wrong\n",
    bytes
));
