//! The macros of `headrace_engine::simd`, and the features that each level of x86-64 stands for.
//!
//! The `multiversion` crate does the same work, but cannot be told to leave a feature unused.

use proc_macro::TokenStream;
use quote::{format_ident, quote};
use syn::punctuated::Punctuated;
use syn::{Error, FnArg, GenericParam, Ident, ItemFn, Result, Token};
use syn::{parse_macro_input, parse_quote};

/// Each level, from the lowest, with the features that it adds. The first three are x86-64-v2 to v4.
const LEVELS: [(&str, &str); 4] = [
    ("Sse4", "sse3,ssse3,sse4.1,sse4.2,popcnt"),
    ("Avx2", "avx,avx2,bmi1,bmi2,f16c,fma,lzcnt,movbe"),
    ("Avx512", "avx512f,avx512bw,avx512cd,avx512dq,avx512vl"),
    ("Avx512Vbmi", "avx512vbmi,avx512vbmi2,avx512vnni"),
];

/// All the features of a level, those of the lower ones included.
fn features(level: &Ident) -> Result<Vec<&'static str>> {
    let last = LEVELS.iter().position(|(name, _)| level == name);
    let last = last.ok_or_else(|| Error::new(level.span(), "not a `Level` of x86-64"))?;
    Ok(LEVELS[..=last].iter().flat_map(|(_, added)| added.split(',')).collect())
}

/// Whether the processor has every feature of a level.
#[proc_macro]
pub fn is_x86_level_detected(level: TokenStream) -> TokenStream {
    features(&parse_macro_input!(level as Ident))
        .map(|features| quote!(#(::std::arch::is_x86_feature_detected!(#features))&&*))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

/// Compiles a free function for the baseline and for each level listed, from the highest down, and
/// calls the first that is allowed. With no list, the levels are `Avx512, Avx2, Sse4`.
///
/// Only what is inlined into the function gets a level's instructions. Arm needs no second version,
/// since its baseline has NEON.
#[proc_macro_attribute]
pub fn multiversion(levels: TokenStream, function: TokenStream) -> TokenStream {
    let levels = if levels.is_empty() { quote!(Avx512, Avx2, Sse4).into() } else { levels };
    let levels = parse_macro_input!(levels with Punctuated::<Ident, Token![,]>::parse_terminated);
    versions(&Vec::from_iter(levels), parse_macro_input!(function as ItemFn))
        .unwrap_or_else(|error| error.into_compile_error().into())
}

fn versions(levels: &[Ident], function: ItemFn) -> Result<TokenStream> {
    let ItemFn { attrs, vis, sig, block, .. } = function;
    let (mut outer, mut arguments) = (sig.clone(), Vec::new());
    for (number, input) in outer.inputs.iter_mut().enumerate() {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(input, "a method cannot have versions"));
        };
        let name = format_ident!("argument_{number}");
        *input.pat = parse_quote!(#name);
        arguments.push(name);
    }
    let generics = sig.generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Type(parameter) => Some(&parameter.ident),
        GenericParam::Const(parameter) => Some(&parameter.ident),
        GenericParam::Lifetime(_) => None,
    });
    let call = quote!(::<#(#generics),*>(#(#arguments),*));
    let version = |level: &str| {
        let mut sig = sig.clone();
        sig.ident = format_ident!("{}_{}", sig.ident, level.to_lowercase());
        (sig.ident.clone(), quote!(#[inline] #sig #block))
    };
    let mut body = quote!();
    for level in levels {
        let (features, (name, version)) = (features(level)?.join(","), version(&level.to_string()));
        body.extend(quote! {
            #[cfg(target_arch = "x86_64")]
            if ::headrace_engine::simd::Level::#level.is_allowed() {
                #[target_feature(enable = #features)]
                #version
                // SAFETY: a level is allowed only where all its features have been detected.
                #[allow(clippy::undocumented_unsafe_blocks)]
                return unsafe { #name #call };
            }
        });
    }
    let (name, baseline) = version("baseline");
    Ok(quote!(#(#attrs)* #vis #outer { #baseline #body #name #call }).into())
}
