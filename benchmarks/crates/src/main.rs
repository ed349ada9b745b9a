//! Times the crates that do the job of headrace's resizer and PNG decoder, for
//! `python -m benchmarks.micro.crates`. Prints the median microseconds of a call.
//!
//!     peer-crates decode PNG OUT
//!     peer-crates resize PNG OUT HEIGHT WIDTH METHOD
//!
//! The pixels go to the file `OUT`, so that the caller can check them.

use std::error::Error;
use std::io::Cursor;
use std::time::Instant;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x3, U8x4};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn print_time(mut call: impl FnMut() -> Result<()>) -> Result<()> {
    let mut times = Vec::new();
    while times.len() < 5 || times.iter().sum::<f64>() < 0.1 {
        let start = Instant::now();
        call()?;
        times.push(start.elapsed().as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    println!("{}", times[times.len() / 2] * 1e6);
    Ok(())
}

fn decode(file: &[u8], pixels: &mut Vec<u8>) -> Result<png::OutputInfo> {
    let mut reader = png::Decoder::new(Cursor::new(file)).read_info()?;
    pixels.resize(reader.output_buffer_size().ok_or("the image is too large")?, 0);
    Ok(reader.next_frame(pixels)?)
}

fn resize<P: PixelTrait>(
    from: &png::OutputInfo,
    pixels: &[u8],
    (height, width): (u32, u32),
    filter: FilterType,
) -> Result<Vec<u8>> {
    let mut out = vec![0; (height * width) as usize * size_of::<P>()];
    let from = TypedImageRef::<P>::from_buffer(from.width, from.height, pixels)?;
    let mut to = TypedImage::<P>::from_buffer(width, height, &mut out)?;
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter)).use_alpha(false);
    let mut resizer = Resizer::new();
    print_time(|| Ok(resizer.resize_typed(&from, &mut to, &options)?))?;
    Ok(out)
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [job, path, out, rest @ ..] = &arguments[..] else {
        return Err("give a job, a PNG and a file to write".into());
    };
    let (file, mut pixels) = (std::fs::read(path)?, Vec::new());
    let info = decode(&file, &mut pixels)?;
    match (job.as_str(), rest) {
        ("decode", []) => print_time(|| decode(&file, &mut pixels).map(drop))?,
        ("resize", [height, width, method]) => {
            let filter = match method.as_str() {
                "bilinear" => FilterType::Bilinear,
                "bicubic" => FilterType::CatmullRom,
                "lanczos3" => FilterType::Lanczos3,
                _ => return Err("no such method".into()),
            };
            let resize = match info.color_type.samples() {
                1 => resize::<U8>,
                3 => resize::<U8x3>,
                _ => resize::<U8x4>,
            };
            pixels = resize(&info, &pixels, (height.parse()?, width.parse()?), filter)?;
        }
        _ => return Err("no such job".into()),
    }
    Ok(std::fs::write(out, pixels)?)
}
