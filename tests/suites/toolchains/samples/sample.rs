// The same sample in every language: the first argument chooses what it does.
use std::time::{Duration, Instant};

fn recurse(outer: &[u8; 64]) -> u8 {
    let frame = [outer[0]; 64];
    if format!("{:p}", &frame).is_empty() { 0 } else { recurse(&frame) ^ frame[1] }
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let moment = Duration::from_millis(300);
    match args[1].as_str() {
        "ask" => std::io::stdin().lines().take(2).for_each(|line| println!("é {}", line.unwrap())),
        "rest" => {
            std::thread::sleep(moment);
            let start = Instant::now();
            while start.elapsed() < moment {}
        }
        "hold" => eprintln!("{:p}", vec![1u8; args[2].parse::<usize>().unwrap() << 20].as_ptr()),
        "grab" => eprintln!("{:p}", vec![1u8; 1 << 46].as_ptr()),
        "recurse" => println!("{}", recurse(&[0; 64])),
        "hang" => {
            println!("a");
            std::thread::sleep(moment * 2000);
        }
        _ => std::process::exit(1),
    }
}
