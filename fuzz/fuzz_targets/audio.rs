//! Sound files: two bytes that choose a part, then the file. The part must be that of the whole.

#![no_main]

use headrace_engine::{AxisSlice, Value, View};
use headrace_fuzz::{accepted, call, digest, start};
use serde_json::json;

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    let Some((&[from, share], file)) = input.split_first_chunk() else { return };
    let file = [Value::bytes(file.to_vec())];
    let Some(Value::Lazy(sound)) = call("decode_audio", &file, json!({})) else { return };
    let &[samples, channels] = sound.shape() else { panic!("a sound has two axes") };
    let info = call("audio_info", &file, json!({})).expect("the headers were read once");
    assert_eq!(info.get("num_samples").unwrap().to_i64().unwrap(), samples as i64);
    if samples * channels > 1 << 20 {
        return;
    }
    let start = samples * usize::from(from) / 256;
    let len = ((samples - start) * usize::from(share) / 255).max(1);
    let slices = [(start, len), (0, channels)].map(|(start, len)| AxisSlice { start, len, step: 1 });
    let part = digest(sound.view(View::Slice(&slices)).expect("a sound can be sliced"));
    // Lossy codecs carry state from one packet to the next, and damage may hide in it.
    let is_stateless = info.get("codec").unwrap().as_str().unwrap().contains("pcm");
    if let Some(whole) = accepted(sound.compute()).filter(|_| is_stateless) {
        assert_eq!(part, digest(Value::Tensor(whole.rows(start..start + len))));
    }
});
