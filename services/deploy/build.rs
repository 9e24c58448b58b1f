fn main() {
    // The chart is built in, and its `files` link to deploy/.
    println!("cargo::rerun-if-changed=../../k8s/setline");
}
