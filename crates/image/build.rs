//! Compiles the shim round libjpeg-turbo, whose errors can only be caught from C.

fn main() {
    let shim = "src/codecs/jpeg/shim.c";
    let headers = std::env::var("DEP_TURBOJPEG_INCLUDE").expect("turbojpeg-sys names its headers");
    println!("cargo:rerun-if-changed={shim}");
    cc::Build::new().file(shim).includes(headers.split(',')).opt_level(2).compile("headrace_jpeg");
}
