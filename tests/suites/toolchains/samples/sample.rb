# The same sample in every language: the first argument chooses what it does.
def recurse
  recurse + 1
end

case ARGV[0]
when "ask" then 2.times { puts "é #{$stdin.gets}" }
when "rest"
  sleep 0.3
  finish = Time.now + 0.3
  nil while Time.now < finish
when "hold" then Array.new(ARGV[1].to_i) { "x" * (1 << 20) }
when "grab" then "x" * (1 << 46)
when "recurse" then recurse
when "hang"
  puts "a"
  sleep 600
else exit 1
end
