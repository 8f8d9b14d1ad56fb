<?php

// A client of jaild's socket, for PHP 7.4 and later. The manual is docs/api.md. MIT licence.

declare(strict_types=1);

namespace Jaild;

/** There is no verdict, so give no mark. */
final class Refusal extends \RuntimeException
{
    /** "request" (fix the call), "busy" (nothing ran; try later) or "host" (tell the administrator). */
    public string $kind;

    /** @var string A stable word for the cause, such as "queue_full". Exception declares it without a type. */
    public $code;

    public function __construct(string $kind, string $message, ?string $code = null)
    {
        parent::__construct($message);
        $this->kind = $kind;
        $this->code = $code ?? ['request' => 'invalid', 'host' => 'host_fault'][$kind] ?? $kind;
    }
}

/** Runs commands in fresh jails. Each call has a connection of its own. */
final class Client
{
    private const DEFAULT_SOCKET = '/run/jaild/jaild.sock';
    private const MAX_FRAME = 1 << 20;
    private const CHUNK = 1 << 16;
    /** Seconds that the daemon may be silent. */
    private const SILENCE_TIMEOUT = 30;
    private const TIMES = ['ms' => 1, '' => 1000, 's' => 1000, 'm' => 60000, 'min' => 60000, 'h' => 3600000];
    private const SIZES = ['' => 1, 'k' => 1 << 10, 'm' => 1 << 20, 'g' => 1 << 30];
    private const AS_GIVEN = [
        'profile', 'boundary', 'image', 'network', 'stdin_end', 'on_output_limit', 'deny', 'allow', 'collect',
        'queue_key', 'priority', 'tty',
    ];

    private string $socket;
    private float $restartWait;

    /**
     * @param ?string $socket      Otherwise JAILD_SOCKET, or else the default socket.
     * @param float   $restartWait Seconds for which a job that has not started waits out a restart of the daemon.
     */
    public function __construct(?string $socket = null, float $restartWait = 10.0)
    {
        $this->socket = $socket ?: getenv('JAILD_SOCKET') ?: self::DEFAULT_SOCKET;
        $this->restartWait = $restartWait;
    }

    /**
     * @param list<string>         $argv
     * @param array<string, mixed> $options files (name => bytes), executable (names), stdin (bytes), limits, env,
     *                                      window_size ([rows, columns]), and the keys of AS_GIVEN.
     * @return array<string, mixed> The result. `stdout` and `stderr` gain `data` (the bytes) and `text` (valid
     *                              UTF-8), and `files` maps each collected file's name to its bytes.
     * @throws Refusal
     */
    public function run(array $argv, array $options = []): array
    {
        $options = array_filter($options, fn ($value): bool => $value !== null);
        $types = [
            'files' => 'array', 'executable' => 'array', 'stdin' => 'string', 'limits' => 'array', 'env' => 'array',
            'window_size' => 'array',
        ];
        foreach (array_diff_key($options, array_flip(self::AS_GIVEN)) as $name => $value) {
            if (!isset($types[$name])) {
                $known = implode(', ', [...array_keys($types), ...self::AS_GIVEN]);
                throw new Refusal('request', "unknown option '$name': the options are $known");
            }
            if (gettype($value) !== $types[$name]) {
                throw new Refusal('request', "the option '$name' has the wrong type: give it as $types[$name]");
            }
        }
        $job = array_intersect_key($options, array_flip(self::AS_GIVEN)) + [
            'v' => 1,
            'argv' => array_values($argv),
            'limits' => self::limits($options['limits'] ?? []),
            'env' => (object) ($options['env'] ?? []),
            'stdin' => isset($options['stdin']),
            'announce_start' => true,
        ];
        $frames = '';
        foreach ($options['files'] ?? [] as $name => $bytes) {
            if (!is_string($bytes)) {
                throw new Refusal('request', "the contents of the file '$name' must be a string");
            }
            $executable = in_array((string) $name, $options['executable'] ?? [], true);
            $job['files'][] = ['name' => (string) $name, 'size' => strlen($bytes), 'executable' => $executable];
            $frames .= self::split('F', $bytes);
        }
        if ($job['stdin']) {
            $frames .= self::split('I', $options['stdin']) . self::frame('I', '');
        }
        $json = json_encode($job, JSON_UNESCAPED_UNICODE | JSON_UNESCAPED_SLASHES);
        if ($json === false || strlen($json) > self::MAX_FRAME) {
            throw new Refusal('request', "the job's arguments, environment and file names must be UTF-8, and within "
                . '1 MB together: send other data as input or a file');
        }
        $size = isset($options['window_size']) ? self::windowSize($options['window_size']) : '';
        return $this->submit($size . self::frame('J', $json) . $frames);
    }

    /**
     * @return array<string, mixed> The daemon's version, profiles, ceilings and load.
     * @throws Refusal
     */
    public function status(): array
    {
        return $this->submit(self::frame('Q', '{}'));
    }

    /** @return array<string, mixed> */
    private function submit(string $request): array
    {
        [$cause, $losses, $deadline] = [null, 0, 0.0];
        while (true) {
            $stream = @stream_socket_client("unix://$this->socket", $errno, $why, self::SILENCE_TIMEOUT);
            if ($stream) {
                try {
                    $answer = $this->exchange($stream, $request, $losses);
                } finally {
                    fclose($stream);
                }
                if (is_array($answer)) {
                    return $answer;
                }
                if (!$cause) {
                    [$cause, $deadline] = [$answer, self::now() + $this->restartWait];
                }
            }
            if (self::now() >= $deadline || $losses > 5) {
                throw $cause ?? $this->unreachable((int) $errno, (string) $why);
            }
            usleep(100000);
        }
    }

    /**
     * @param resource $stream
     * @return array<string, mixed>|Refusal A refusal is returned where nothing ran and a new daemon may take the job.
     */
    private function exchange($stream, string $request, int &$losses)
    {
        [$started, $output, $files, $sizes, $name] = [false, ['O' => '', 'E' => ''], [], [], null];
        foreach (self::frames($stream, $request) as [$letter, $payload]) {
            $started = $started || $letter === 'S';
            if ($letter === 'O' || $letter === 'E') {
                $output[$letter] .= $payload;
            } elseif ($letter === 'N') {
                ['name' => $name, 'size' => $size] = self::parse($payload, 'name', 'size');
                [$files[$name], $sizes[$name]] = ['', $size];
            } elseif ($letter === 'F' && $name !== null) {
                $files[$name] .= $payload;
            } elseif ($letter === 'Q') {
                return self::parse($payload);
            } elseif ($letter === 'X') {
                $error = self::parse($payload, 'error')['error'];
                $refusal = new Refusal($error['kind'], $error['message'], $error['code'] ?? null);
                if ($started || empty($error['restarting'])) {
                    throw $refusal;
                }
                return $refusal;
            } elseif ($letter === 'R') {
                $result = self::parse($payload, 'verdict', 'stdout', 'stderr');
                if (array_map('strlen', $files) !== $sizes) {
                    throw self::protocolError('only part of a collected file');
                }
                foreach (['stdout' => $output['O'], 'stderr' => $output['E']] as $key => $data) {
                    $result[$key] += ['data' => $data, 'text' => self::text($data)];
                }
                return $result + ['files' => $files];
            }
        }
        $message = 'jaild closed the connection with no result: see its log, and run the job again';
        $lost = new Refusal('host', $message, 'connection_lost');
        if ($started) {
            throw $lost;
        }
        $losses++;
        return $lost;
    }

    /**
     * Yields the daemon's frames while it writes the request, so neither side waits for the other.
     *
     * @param resource $stream
     * @return \Generator<array{string, string}>
     */
    private static function frames($stream, string $request): \Generator
    {
        stream_set_blocking($stream, false);
        stream_set_read_buffer($stream, 0);
        [$sent, $inbox, $lastHeardAt] = [0, '', self::now()];
        while (!feof($stream)) {
            if (self::now() - $lastHeardAt > self::SILENCE_TIMEOUT) {
                $message = 'jaild was silent for ' . self::SILENCE_TIMEOUT . 's: see its log, and restart it';
                throw new Refusal('host', $message, 'connection_lost');
            }
            [$read, $write, $except] = [[$stream], $sent < strlen($request) ? [$stream] : [], []];
            // stream_select fails on a signal, and for a descriptor above 1023. The I/O below never blocks.
            if (@stream_select($read, $write, $except, 1) === false) {
                usleep(1000);
            }
            if ($sent < strlen($request)) {
                $count = @fwrite($stream, substr($request, $sent, self::CHUNK));
                // After a failed write, a refusal may be waiting to be read.
                $sent = $count === false ? strlen($request) : $sent + $count;
                $lastHeardAt = $count ? self::now() : $lastHeardAt;
            }
            $inbox .= (string) @fread($stream, self::CHUNK);
            while (strlen($inbox) >= 5) {
                $length = unpack('N', $inbox, 1)[1];
                if ($length > self::MAX_FRAME) {
                    throw self::protocolError('something that is not a frame');
                }
                if (strlen($inbox) < 5 + $length) {
                    break;
                }
                yield [$inbox[0], (string) substr($inbox, 5, $length)];
                [$inbox, $lastHeardAt] = [(string) substr($inbox, 5 + $length), self::now()];
            }
        }
    }

    /**
     * @param array<string, string|int|float> $limits Named and spelt as on the command line.
     * @return array<string, float>
     */
    private static function limits(array $limits): array
    {
        $wire = [];
        foreach ($limits as $name => $amount) {
            $key = ['wall' => 'wall_ms', 'timeout' => 'wall_ms', 'cpu' => 'cpu_ms'][$name] ?? null;
            $isSize = in_array($name, ['memory', 'disk', 'address_space', 'stack', 'output'], true);
            if (!$key && !$isSize && $name !== 'pids' && $name !== 'cpus') {
                throw new Refusal('request', "unknown limit '$name': the limits are wall, cpu, memory, pids, cpus, "
                    . 'disk, address_space, stack, output');
            }
            // A cast would write a float with the locale's comma in PHP 7.
            $text = is_string($amount) ? strtolower(trim($amount)) : (string) json_encode($amount);
            preg_match('/^(\d+\.?\d*|\.\d+)\s*([a-z]*)$/', $text, $match);
            $unit = $isSize ? preg_replace('/(?<=[kmg])ib$|b$/', '', $match[2] ?? '') : $match[2] ?? '';
            $scale = ($key ? self::TIMES : ($isSize ? self::SIZES : ['' => 1]))[$unit] ?? null;
            if (!$match || !$scale) {
                $example = $key ? "1.5, '500ms' or '2m'" : ($isSize ? "'512K', '256M' or '2G'" : '2');
                throw new Refusal('request', "the limit $name can't be '$text': write it like $example");
            }
            $wire[$key ?? $name] = $isSize ? floor((float) $match[1] * $scale) : (float) $match[1] * $scale;
        }
        return $wire;
    }

    /** @param array<mixed> $size */
    private static function windowSize(array $size): string
    {
        $counts = array_filter($size, fn ($count): bool => is_int($count) && $count >= 0 && $count <= 65535);
        if (array_keys($size) !== [0, 1] || $counts !== $size) {
            throw new Refusal('request', "the option 'window_size' is not valid: give [rows, columns], up to 65535");
        }
        return self::frame('T', (string) json_encode(['rows' => $size[0], 'columns' => $size[1]]));
    }

    private function unreachable(int $errno, string $why): Refusal
    {
        $hint = 'check the path, or start it with `sudo jaild --socket ' . escapeshellarg($this->socket) . '`';
        if ($errno === 13) {
            $hint = "add PHP's user to the socket's group, as with `sudo usermod -aG jaild www-data`, and restart PHP";
        } elseif ($this->socket === self::DEFAULT_SOCKET) {
            $hint = 'start it with `sudo systemctl start jaild` or `sudo jaild`';
        }
        return new Refusal('host', "can't reach jaild at '$this->socket' ($why): $hint", 'unreachable');
    }

    private static function frame(string $letter, string $payload): string
    {
        return $letter . pack('N', strlen($payload)) . $payload;
    }

    private static function split(string $letter, string $bytes): string
    {
        $frames = '';
        for ($start = 0; $start < strlen($bytes); $start += self::CHUNK) {
            $frames .= self::frame($letter, substr($bytes, $start, self::CHUNK));
        }
        return $frames;
    }

    /** @return array<string, mixed> */
    private static function parse(string $json, string ...$needed): array
    {
        $value = json_decode($json, true);
        if (!is_array($value) || array_diff($needed, array_keys($value))) {
            throw self::protocolError('an unreadable frame');
        }
        return $value;
    }

    private static function text(string $bytes): string
    {
        return preg_match('//u', $bytes) ? $bytes : json_decode((string) json_encode($bytes, JSON_INVALID_UTF8_SUBSTITUTE));
    }

    private static function protocolError(string $what): Refusal
    {
        return new Refusal('host', "the daemon sent $what: check that the socket is jaild's");
    }

    private static function now(): float
    {
        return hrtime(true) / 1e9;
    }
}
