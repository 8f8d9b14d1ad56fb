// A first program in each language: it asks for a name and greets it.

export const STARTERS = new Map(Object.entries({
  bash: String.raw`printf 'What is your name? '
read -r name
echo "Hello, $name!"
`,
  c: String.raw`#include <stdio.h>

int main(void) {
    char name[100] = "";
    printf("What is your name? ");
    fflush(stdout);
    if (scanf("%99[^\n]", name) != 1) return 1;
    printf("Hello, %s!\n", name);
}
`,
  cpp: String.raw`#include <iostream>
#include <string>

int main() {
    std::string name;
    std::cout << "What is your name? ";
    std::getline(std::cin, name);
    std::cout << "Hello, " << name << "!\n";
}
`,
  csharp: String.raw`using System;

class Program {
    static void Main() {
        Console.Write("What is your name? ");
        Console.WriteLine("Hello, " + Console.ReadLine() + "!");
    }
}
`,
  go: String.raw`package main

import "fmt"

func main() {
	var name string
	fmt.Print("What is your name? ")
	fmt.Scanln(&name)
	fmt.Printf("Hello, %s!\n", name)
}
`,
  haskell: String.raw`import System.IO

main :: IO ()
main = do
  putStr "What is your name? "
  hFlush stdout
  name <- getLine
  putStrLn ("Hello, " ++ name ++ "!")
`,
  java: String.raw`import java.util.Scanner;

public class Main {
    public static void main(String[] args) {
        System.out.print("What is your name? ");
        String name = new Scanner(System.in).nextLine();
        System.out.println("Hello, " + name + "!");
    }
}
`,
  javascript: String.raw`const readline = require("node:readline");

const terminal = readline.createInterface(process.stdin, process.stdout);
terminal.question("What is your name? ", (name) => {
  console.log("Hello, " + name + "!");
  process.stdin.destroy();
});
`,
  octave: String.raw`name = input("What is your name? ", "s");
printf("Hello, %s!\n", name);
`,
  pascal: String.raw`program Greet;
var
  name: string;
begin
  Write('What is your name? ');
  Flush(Output);
  ReadLn(name);
  WriteLn('Hello, ', name, '!');
end.
`,
  php: String.raw`<?php
echo "What is your name? ";
$name = trim(fgets(STDIN));
echo "Hello, $name!\n";
`,
  python: String.raw`name = input("What is your name? ")
print(f"Hello, {name}!")
`,
  r: String.raw`cat("What is your name? ")
name <- readLines("stdin", n = 1)
cat("Hello, ", name, "!\n", sep = "")
`,
  ruby: String.raw`print "What is your name? "
$stdout.flush
puts "Hello, #{gets.chomp}!"
`,
  rust: String.raw`use std::io::{Write, stdin, stdout};

fn main() -> std::io::Result<()> {
    print!("What is your name? ");
    stdout().flush()?;
    let mut name = String::new();
    stdin().read_line(&mut name)?;
    println!("Hello, {}!", name.trim());
    Ok(())
}
`,
  sql: String.raw`CREATE TABLE people (name TEXT);
INSERT INTO people VALUES ('Ada'), ('Ben');
SELECT 'Hello, ' || name || '!' FROM people;
`,
  typescript: String.raw`import * as readline from "node:readline";

const terminal = readline.createInterface(process.stdin, process.stdout);
terminal.question("What is your name? ", (name: string) => {
  console.log("Hello, " + name + "!");
  process.stdin.destroy();
});
`,
}));
