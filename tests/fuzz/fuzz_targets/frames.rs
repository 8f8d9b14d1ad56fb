//! However a stream is split, the decoder finds the same frames, and they are the stream's bytes.

#![no_main]

use jaild_protocol::frame::{self, Decoder};

#[derive(Debug, PartialEq)]
enum End {
    BetweenFrames,
    InsideAFrame,
    Refused(String),
}

/// The frames of `stream`, encoded again, and how it ended.
fn decode(stream: &[u8], piece: usize) -> (Vec<u8>, End) {
    let (mut decoder, mut encoded) = (Decoder::default(), Vec::new());
    for bytes in stream.chunks(piece) {
        decoder.push(bytes);
        while let Some(next) = decoder.next_frame().transpose() {
            match next {
                Ok(found) => frame::encode(found.kind, &found.payload, &mut encoded).unwrap(),
                Err(error) => return (encoded, End::Refused(error.to_string())),
            }
        }
    }
    (encoded, if decoder.is_empty() { End::BetweenFrames } else { End::InsideAFrame })
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&piece, stream)) = input.split_first() else { return };
    let whole = decode(stream, usize::MAX);
    assert_eq!(decode(stream, usize::from(piece) + 1), whole);
    let (encoded, end) = whole;
    assert!(stream.starts_with(&encoded));
    assert_eq!(end == End::BetweenFrames, stream == encoded);
});
