% The same sample in every language: the first argument chooses what it does.
1;

function depth = recurse ()
  depth = recurse () + 1;
end

words = argv ();
switch (words{1})
  case "ask"
    for turn = 1:2
      printf ("é %s\n", input ("", "s"));
    end
  case "rest"
    pause (0.3);
    tic;
    while (toc < 0.3) end
  case "hold"
    held = arrayfun (@(n) ones (2^17, 1), 1:str2double (words{2}), "UniformOutput", false);
  case "grab"
    held = ones (2^43, 1);
  case "recurse"
    recurse ();
  case "hang"
    disp ("a");
    pause (600);
  otherwise
    exit (1);
end
