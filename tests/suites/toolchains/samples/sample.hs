-- The same sample in every language: the first argument chooses what it does.
import Control.Concurrent (threadDelay)
import Control.Monad (replicateM, replicateM_, when)
import Foreign
import System.CPUTime (getCPUTime)
import System.Environment (getArgs)
import System.Exit (exitFailure)

recurse :: Int -> Int
recurse depth = if depth < 0 then 0 else recurse (depth + 1) + 1

spin :: IO ()
spin = getCPUTime >>= \used -> when (used < 3 * 10 ^ 11) spin

block :: Int -> IO (ForeignPtr Word8)
block size = do
  bytes <- mallocForeignPtrBytes size
  withForeignPtr bytes (\start -> fillBytes start 1 size)
  return bytes

main :: IO ()
main = getArgs >>= \arguments -> case arguments of
  ["ask"] -> replicateM_ 2 (getLine >>= putStrLn . ("é " ++))
  ["rest"] -> threadDelay 300000 >> spin
  ["hold", amount] -> replicateM (read amount) (block 1000000) >>= mapM_ touchForeignPtr
  ["grab"] -> block (2 ^ 46) >>= touchForeignPtr
  ["recurse"] -> print (recurse 0)
  _ -> exitFailure
