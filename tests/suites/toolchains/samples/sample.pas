{ The same sample in every language: the first argument chooses what it does. }
program Sample;
{$mode objfpc}{$H+}
uses SysUtils;

function Recurse(depth: Int64): Int64;
begin
  Result := Recurse(depth + 1) xor Recurse(depth + 2)
end;

var
  line: string;
  turn: Integer;
  start: QWord;
begin
  case ParamStr(1) of
    'ask':
      for turn := 1 to 2 do
      begin
        ReadLn(line);
        WriteLn('é ', line)
      end;
    'rest':
      begin
        Sleep(300);
        start := GetTickCount64;
        while GetTickCount64 - start < 300 do
      end;
    'hold': for turn := 1 to StrToInt(ParamStr(2)) do FillChar(GetMem(1 shl 20)^, 1 shl 20, 1);
    'grab': GetMem(Int64(1) shl 47);
    'recurse': Recurse(0);
  else
    Halt(1)
  end
end.
