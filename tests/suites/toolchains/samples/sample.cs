// The same sample in every language: the first argument chooses what it does.
using System;
using System.Linq;
using System.Threading;

class Sample {
    static int Recurse() { return Recurse() + 1; }

    static int Main(string[] words) {
        switch (words[0]) {
        case "ask":
            for (int turn = 0; turn < 2; turn++) Console.WriteLine($"é {Console.ReadLine()}");
            return 0;
        case "rest":
            Thread.Sleep(300);
            for (var end = DateTime.UtcNow.AddSeconds(0.3); DateTime.UtcNow < end; ) {}
            return 0;
        case "hold":
            var held = new byte[int.Parse(words[1])][];
            for (int i = 0; i < held.Length; i++) {
                held[i] = new byte[1 << 20];
                for (int at = 0; at < 1 << 20; at += 4096) held[i][at] = 1;
            }
            return held.Count(block => block[0] != 1);
        case "grab":
            System.Runtime.InteropServices.Marshal.AllocHGlobal((IntPtr)(1L << 46));
            return 0;
        case "recurse":
            return Recurse();
        case "hang":
            Console.WriteLine("a");
            Thread.Sleep(600000);
            return 0;
        default:
            return 1;
        }
    }
}
