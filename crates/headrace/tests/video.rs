//! The Rust API reads clips, with the FFmpeg of the project's Python environment or the system's.

use std::path::PathBuf;

use headrace::{Bytes, Dataset, FromValue, Result, Tensor, Value, image, video};

/// Twenty grey frames of 16 by 32 pixels, ten a second. Frame `n` has the level `10 * n`.
fn ramp() -> Bytes {
    let frames = (0..20).flat_map(|n| [&b"FRAME\n"[..], &[10 * n; 16 * 32]].concat());
    b"YUV4MPEG2 W32 H16 F10:1 Ip A1:1 Cmono\n".iter().copied().chain(frames).collect()
}

fn numbers(clip: Value) -> Result<Vec<u8>> {
    let clip = Tensor::from_value(clip)?;
    Ok(clip.bytes().chunks(clip.row_size()).map(|frame| (frame[0] + 5) / 10).collect())
}

#[test]
fn frames_are_read_by_number_and_by_time() -> Result<()> {
    let default = PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../../.venv"));
    let environment = std::env::var_os("VIRTUAL_ENV").map_or(default, PathBuf::from);
    let pythons = std::fs::read_dir(environment.join("lib")).into_iter().flatten().flatten();
    video::set_library_folders(pythons.map(|it| it.path().join("site-packages/av.libs")).collect());

    let info = video::info(ramp())?;
    assert_eq!((info.num_frames, info.height, info.width, info.fps), (20, 16, 32, 10.0));
    assert_eq!(video::frame_times(ramp())?[5], 0.5);
    assert_eq!(numbers(video::read_clip(ramp(), 3, 2, 4)?)?, [2, 6, 10]);
    assert_eq!(numbers(video::read_frames(ramp(), &[-1, 0, 7])?)?, [19, 0, 7]);
    assert_eq!(numbers(video::read_frames_at(ramp(), &[0.25, 1.5])?)?, [2, 15]);

    let clips = Dataset::from_tensor_slices(vec![0i64; 4])?
        .map(|_: i64| image::resize(video::random_clip(ramp(), 3, 2)?, [8, 8]))?;
    for clip in clips.iter::<Value>() {
        let found = numbers(clip?)?;
        assert_eq!(found, [0, 2, 4].map(|step| found[0] + step));
    }
    Ok(())
}
