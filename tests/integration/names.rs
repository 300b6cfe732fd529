//! Mangled names. The readable ones are as c++filt or perf gives them, without parameters where we leave them out.

use crate::support::*;

#[test]
fn every_scheme_is_demangled_and_other_names_stay() {
    let names = [
        ("_Z5servePZ5servevE15_Z5servev.Frame.actor", "serve"),
        (
            "_ZSt9__fill_a1IPiiEN9__gnu_cxx11__enable_ifIXsrSt11__is_scalarIT0_E7__valueEvE6__typeET_S8_RKS4_",
            "std::__fill_a1<int*, int>",
        ),
        ("_ZN3app4Cart5totalEv.cold", "app::Cart::total"),
        (
            "Lcom/example/Cart;total(Ljava/lang/String;[[I)J",
            "com.example.Cart.total(java.lang.String, int[][])",
        ),
        ("Lapp/Cart$Item;<init>()V", "app.Cart$Item<init>()"),
        ("camlShop__cart__$2b$2b_205", "Shop.cart.++_205"),
        ("_Dmain", "D main"),
        ("_D4shop4Cart5totalMFNaAyaZl", "shop.Cart.total"),
        (
            "_D4shop__T3sumTAiVbi1ZQmFQkZi",
            "shop.sum!(int[], true).sum",
        ),
        ("_D4shop3runFZ5innerMFZv", "shop.run.inner"),
        ("Lookup", "Lookup"),
        ("List;push(x)", "List;push(x)"),
        ("caml_alloc", "caml_alloc"),
        ("_DYNAMIC", "_DYNAMIC"),
        ("_D1aPQb", "_D1aPQb"),
    ];
    let (mut writer, mut list) = (Writer::new(&[event("cycles", 0)]), String::new());
    for (ip, (mangled, _)) in (KERNEL_START..).step_by(16).zip(names) {
        writer.sample(sample(5, APP, ip));
        list += &format!("{ip:x} T {mangled}\n");
    }
    let place = Place::with(&writer);
    place.put("list", list);
    let outcome = place.run(&[
        "--kallsyms",
        "list",
        "--format",
        "tsv",
        "--verbatim",
        "-c",
        "select symbol from samples",
    ]);
    assert_same(outcome.rows(), names.map(|(_, readable)| readable), "names");
}
