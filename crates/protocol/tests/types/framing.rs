use jaild_protocol::frame::{self, Decoder, Frame, FrameError, MAX_PAYLOAD};
use proptest::collection::vec;
use proptest::prelude::*;

fn decode(stream: &[u8], piece: usize) -> (Vec<Frame>, Result<Decoder, FrameError>) {
    let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
    for bytes in stream.chunks(piece) {
        decoder.push(bytes);
        while let Some(next) = decoder.next_frame().transpose() {
            match next {
                Ok(frame) => frames.push(frame),
                Err(error) => return (frames, Err(error)),
            }
        }
    }
    (frames, Ok(decoder))
}

fn encode(frames: &[Frame]) -> Vec<u8> {
    let mut stream = Vec::new();
    for Frame { kind, payload } in frames {
        frame::encode(*kind, payload, &mut stream).unwrap();
    }
    stream
}

fn frames() -> impl Strategy<Value = Vec<Frame>> {
    let frame = (b'A'..=b'Z', vec(any::<u8>(), 0..300));
    vec(frame.prop_map(|(kind, payload)| Frame { kind, payload }), 1..8)
}

#[test]
fn the_length_is_big_endian() {
    let stream = encode(&[Frame { kind: b'O', payload: vec![7; 258] }]);
    assert_eq!(stream[..6], [b'O', 0, 0, 1, 2, 7]);
}

#[test]
fn a_payload_is_one_mebibyte_at_most() {
    let mut stream = Vec::new();
    let too_long = vec![0; MAX_PAYLOAD + 1];
    assert!(matches!(frame::encode(b'F', &too_long, &mut stream), Err(FrameError::TooLong(_))));
    frame::encode_split(b'F', &too_long, &mut stream);
    let sizes: Vec<_> = decode(&stream, 65536).0.iter().map(|frame| frame.payload.len()).collect();
    assert_eq!(sizes, [MAX_PAYLOAD, 1]);
}

#[test]
fn a_bad_header_is_an_error_before_any_payload() {
    assert!(matches!(decode(b"F\x00\x10\x00\x01", 1).1, Err(FrameError::TooLong(_))));
    assert!(matches!(decode(b"{", 1).1, Err(FrameError::NotALetter(b'{'))));
}

proptest! {
    #[test]
    fn frames_survive_any_split(frames in frames(), piece in 1usize..400) {
        let (decoded, end) = decode(&encode(&frames), piece);
        prop_assert_eq!(decoded, frames);
        prop_assert!(end.unwrap().is_empty());
    }

    #[test]
    fn a_frame_that_is_cut_short_never_appears(frames in frames(), cut in 1usize..5) {
        let stream = encode(&frames);
        let (decoded, end) = decode(&stream[..stream.len() - cut], 7);
        prop_assert_eq!(&decoded[..], &frames[..frames.len() - 1]);
        prop_assert!(!end.unwrap().is_empty());
    }

    #[test]
    fn junk_yields_only_what_it_holds(
        junk in vec(prop_oneof![4 => Just(0), 1 => Just(b'O'), 1 => any::<u8>()], 0..60),
        piece in 1usize..9,
    ) {
        prop_assert!(junk.starts_with(&encode(&decode(&junk, piece).0)));
    }
}
