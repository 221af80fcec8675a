//! Bytes from the network. The first byte says whose they are.

#![no_main]

mod addresses;
mod answers;
mod framing;
mod server;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [kind, step, bytes @ ..] = input else { return };
    let step = usize::from(*step % 16) + 1;
    match kind {
        b'q' => framing::requests(bytes, step),
        b'r' => framing::replies(bytes, step),
        b'a' => answers::read(bytes),
        b'c' => answers::command_table(bytes),
        b'i' => server::info(bytes),
        b's' => server::slot_map(bytes),
        b'n' => addresses::read(bytes),
        b'g' => addresses::round_trip(bytes),
        _ => {}
    }
});
