<?php
// The same sample in every language: the first argument chooses what it does.
switch ($argv[1]) {
    case "ask":
        for ($i = 0; $i < 2; $i++) echo "é ", fgets(STDIN);
        break;
    case "rest":
        usleep(300000);
        for ($end = microtime(true) + 0.3; microtime(true) < $end;);
        break;
    case "hold":
        for ($i = 0; $i < $argv[2]; $i++) $held[] = str_repeat("x", 1 << 20);
        break;
    case "grab":
        $block = str_repeat("x", 1 << 46);
        break;
    case "hang":
        echo "a\n";
        sleep(600);
    default:
        exit(1);
}
