# Served as /v1/openapi.json, with the gateway's own version. Anchors are expanded there.
openapi: 3.1.0
info:
  title: jaild
  version: ""
  summary: Runs untrusted programs, each in a fresh jail.
  description: |
    A program that fails, or does not compile, is a 200 with a `verdict`. Any other status means
    that there is no verdict, and must never become a mark.

    Results may gain keys, so ignore those that you don't know. A request with an unknown key is refused.
  license: {name: MIT, identifier: MIT}
servers:
  - url: /
security:
  - bearer: []
  - apiKey: []

paths:
  /v1/runs:
    post:
      operationId: run
      summary: Run a command, or a program from its sources
      description: |
        The answer comes when the last run has ended. Hanging up kills the job.

        Each run counts once against the key's rate. An answer holds 32 MB of output and collected
        files (`--max-answer`), in equal shares for the `inputs`. Half of a share is the most that
        `limits.output` can be, and collected files get what the output leaves of it.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Run"}
            examples:
              command:
                summary: A command
                value: {argv: [echo, hello]}
              source:
                summary: A Python program with input and limits
                value:
                  sources: [{name: main.py, text: "print(int(input()) * 2)\n"}]
                  stdin: "21\n"
                  limits: {wall_ms: 2000, memory: 134217728}
              files:
                summary: Files in and out
                value:
                  argv: [sort, -o, sorted.txt, names.txt]
                  files: [{name: names.txt, text: "Grace\nAda\n"}]
                  collect: [sorted.txt]
              inputs:
                summary: One compile, two runs
                value:
                  sources:
                    - name: sum.c
                      text: |
                        #include <stdio.h>
                        int main(void) { int a, b; scanf("%d %d", &a, &b); printf("%d\n", a + b); }
                  compile_flags: [-Wall]
                  inputs: [{stdin: "1 2\n"}, {stdin: "3 4\n"}]
      responses:
        "200":
          description: A result; for a request with `inputs`, a batch.
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/Result"
                  - $ref: "#/components/schemas/Batch"
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": &unauthorized {$ref: "#/components/responses/Unauthorized"}
        "403": &forbidden {$ref: "#/components/responses/Forbidden"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": &too_many {$ref: "#/components/responses/TooMany"}
        "500": &host_fault {$ref: "#/components/responses/HostFault"}
        "503": &unavailable {$ref: "#/components/responses/Unavailable"}

  /v1/languages:
    get:
      operationId: listLanguages
      summary: The languages, with their versions as a jail sees them
      description: The list is up to a minute old.
      responses:
        "200":
          description: In alphabetical order.
          content:
            application/json:
              schema:
                type: object
                required: [languages]
                properties:
                  languages: {type: array, items: {$ref: "#/components/schemas/Language"}}
        "401": *unauthorized
        "403": *forbidden
        "500": *host_fault
        "503": *unavailable

  /v1/profiles:
    get:
      operationId: listProfiles
      summary: What a job may ask for
      responses:
        "200":
          description: The profiles, the capabilities that they name, and the highest limits.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Offer"}
        "401": *unauthorized
        "403": *forbidden
        "503": *unavailable

  /v1/status:
    get:
      operationId: getStatus
      summary: The host's load, totals and offer
      responses:
        "200":
          description: The daemon's status, without the paths of its own files.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Status"}
        "401": *unauthorized
        "403": *forbidden
        "503": *unavailable

  /v1/socket:
    get:
      operationId: openSocket
      summary: A WebSocket for live input and output
      description: |
        It carries the frames of the socket protocol. A browser can't set headers, so it offers the
        subprotocols `jaild.v1` and `key.KEY`, with the key in unpadded base64url.
      responses: &handshake
        "101":
          description: The handshake is done.
        "401": *unauthorized
        "403": *forbidden
        "426":
          description: "`upgrade_required`: the request is no WebSocket handshake."
          content: &error
            application/json:
              schema: {$ref: "#/components/schemas/Error"}
        "429": *too_many
        "503": *unavailable

  /v1/pair:
    get:
      operationId: openPair
      summary: A WebSocket like /v1/socket, for the two jobs of a pair
      responses: *handshake

  /v1/openapi.json:
    get:
      operationId: getOpenApi
      summary: This document
      security: []
      responses:
        "200":
          description: An OpenAPI 3.1 document.
          content:
            application/json:
              schema: {type: object, required: [openapi, info, paths]}
        "403": *forbidden
        "503": *unavailable

  /healthz:
    get:
      operationId: getHealth
      summary: Whether to send jobs here
      description: It needs no key and no `Host` header.
      security: []
      responses:
        "200":
          description: Ready.
          content:
            text/plain:
              schema: {type: string}
              example: "ready\n"
        "503":
          description: The line starts with `draining` or `broken`.
          content:
            text/plain:
              schema: {type: string}
              example: "draining: the daemon is stopping\n"
    options:
      operationId: checkHealth
      summary: The same, as HAProxy asks by default
      security: []
      responses:
        "200": {description: Ready.}
        "503": {description: Draining or broken.}

  /metrics:
    get:
      operationId: getMetrics
      summary: Counters and gauges for Prometheus
      responses:
        "200":
          description: The text format of OpenMetrics.
          content:
            application/openmetrics-text:
              schema: {type: string}
        "401": *unauthorized
        "403": *forbidden
        "500": *host_fault

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    apiKey: {type: apiKey, in: header, name: X-API-KEY}

  responses:
    BadRequest:
      description: |
        `malformed`: the body breaks the schema. `invalid`: it breaks a rule that the schema states
        in words, or asks for what this host does not offer.
      content: *error
    Unauthorized:
      description: "`missing_key` or `unknown_key`."
      content: *error
    Forbidden:
      description: "`foreign_host` or `foreign_origin`: a gateway without keys serves no other site's page."
      content: *error
    TooSlow:
      description: "`too_slow`: the body did not come in time."
      content: *error
    TooLarge:
      description: "`too_large`: the body is over `--max-body`."
      content: *error
    TooMany:
      description: "`rate_limited` or `too_many_sockets`: the key has used what it may."
      headers: &retry_after
        Retry-After:
          description: Seconds to wait.
          required: true
          schema: {type: integer, minimum: 1}
      content: *error
    HostFault:
      description: |
        `host_fault`, such as a missing toolchain, is for the administrator. `starved`: other work
        kept the job from the cores for too long, so send it again.
      content: *error
    Unavailable:
      description: "`busy` or `unreachable`: send the request again."
      headers: *retry_after
      content: *error

  schemas:
    Run:
      oneOf:
        - $ref: "#/components/schemas/CommandRun"
        - $ref: "#/components/schemas/SourceRun"

    CommandRun:
      type: object
      required: [argv]
      additionalProperties: false
      properties:
        argv:
          description: The command, found on the jail's `PATH`, and its arguments. No shell reads them.
          type: array
          minItems: 1
          prefixItems: [{type: string, minLength: 1, pattern: &no_nul '^[^\x00]*$'}]
          items: &word {$ref: "#/components/schemas/Word"}
        files: &files
          description: |
            They start in `/work`. A later one replaces whatever is in its way. With sources, the
            compiler sees them too.
          type: array
          maxItems: 10000
          items: {$ref: "#/components/schemas/File"}
        collect: &collect
          description: Files and folders of `/work` to send back. `.` is all of it.
          type: array
          maxItems: 10000
          items:
            anyOf: [{$ref: "#/components/schemas/Name"}, {const: "."}]
        stdin: &stdin {$ref: "#/components/schemas/Stdin"}
        inputs: &inputs
          description: Runs it once for each of these, in order, each in a fresh jail.
          type: array
          minItems: 1
          maxItems: 256
          items: {$ref: "#/components/schemas/Input"}
        stdin_end: &stdin_end
          description: With `stop`, a read past the input's end gives the verdict `input`.
          enum: [eof, stop]
          default: eof
        tty: &tty
          description: |
            The program's three streams are one terminal. `stdin` is typed into it, and all output,
            with the echo, is in `stdout`, where lines end in CR LF. A compiler gets no terminal.
          type: boolean
          default: false
        window_size: &window_size
          description: The size of that terminal. The default is 24 rows of 80 columns.
          type: object
          required: [rows, columns]
          additionalProperties: false
          properties:
            rows: &characters {type: integer, minimum: 0, maximum: 65535}
            columns: *characters
        limits: &limits {$ref: "#/components/schemas/AskedLimits"}
        on_output_limit: &on_output_limit
          description: Output past the limit is dropped, or gives the verdict `output`.
          enum: [discard, kill]
          default: discard
        env: &env
          description: Variables to add to the minimal environment.
          anyOf:
            - type: object
              propertyNames: {pattern: '^[^=\x00]+$'}
              additionalProperties: *word
            - &empty {$ref: "#/components/schemas/EmptyList"}
        profile: &profile
          description: A name from `/v1/profiles`. The default is the language's, or `default`.
          type: [string, "null"]
          examples: [default]
        allow: &allow
          description: Capabilities to add, from the profile's `optional`.
          type: array
          maxItems: 64
          items: {type: string}
        deny: &deny
          description: Capabilities to take away. None may be in `allow` too.
          type: array
          maxItems: 64
          items: {type: string}
        network: &network
          description: |
            The default is `loopback`, a private localhost, or `none` where the profile has no
            network. `bridge` works only where the administrator has turned it on, in the daemon and
            in the gateway.
          enum: [none, loopback, bridge]
        image: &image
          description: An image that the administrator has imported, in place of the host's `/usr`.
          type: [string, "null"]
          pattern: '^[A-Za-z0-9][A-Za-z0-9._:+-]{0,127}$'
        priority: &priority
          description: Higher goes first, among the key's jobs that the gateway has passed to the daemon.
          type: integer
          minimum: -2147483648
          maximum: 2147483647
          default: 0

    SourceRun:
      type: object
      required: [sources]
      additionalProperties: false
      properties:
        sources:
          description: The program's files, its entry point first. No two have one name.
          type: array
          minItems: 1
          items: {$ref: "#/components/schemas/Source"}
        language:
          description: A name from `/v1/languages`. Without it, the first source's extension must tell.
          type: string
          examples: [python, bash]
        args: {description: The program's arguments., type: array, items: *word}
        compile_flags:
          description: They follow the language's own. Only for a language that is compiled.
          type: array
          items: *word
        compile_limits:
          description: The compiler's limits. Only for a language that is compiled.
          allOf:
            - *limits
            - properties:
                disk: {maximum: 536870912}
                output: {maximum: 1048576}
        forbid_imports:
          description: |
            For Python: modules, written as after `import`, that give the verdict `compile`.
            `network` and `process` name ready lists.
          type: array
          items: {type: string, examples: [network, os.path]}
        files: *files
        collect: *collect
        stdin: *stdin
        inputs: *inputs
        stdin_end: *stdin_end
        tty: *tty
        window_size: *window_size
        limits: *limits
        on_output_limit: *on_output_limit
        env: *env
        profile: *profile
        allow: *allow
        deny: *deny
        network: *network
        image: *image
        priority: *priority

    Input:
      anyOf:
        - type: object
          additionalProperties: false
          properties:
            stdin: {$ref: "#/components/schemas/Stdin", description: In place of the request's.}
            args: {description: They follow the request's `argv` or `args`., type: array, items: *word}
        - *empty

    Stdin:
      description: A seekable file, a pipe where `stdin_end` is `stop`, or typed keys under `tty`.
      oneOf:
        - type: string
        - type: object
          required: [text]
          additionalProperties: false
          properties: {text: &string {type: string}}
        - type: object
          required: [base64]
          additionalProperties: false
          properties: {base64: &base64 {$ref: "#/components/schemas/Base64"}}

    Source:
      oneOf:
        - type: object
          required: [name, text]
          additionalProperties: false
          properties: {name: &name {$ref: "#/components/schemas/Name"}, text: *string}
        - type: object
          required: [name, base64]
          additionalProperties: false
          properties: {name: *name, base64: *base64}

    File:
      oneOf:
        - title: TextFile
          type: object
          required: [name, text]
          additionalProperties: false
          properties:
            name: *name
            text: *string
            folder: {const: false}
            executable: &boolean {type: boolean}
            program: &program
              description: It goes into `/program`, which is read-only and executable.
              type: boolean
            mtime: &mtime
              description: Seconds since 1970.
              type: [number, "null"]
              exclusiveMinimum: -100000000000
              exclusiveMaximum: 100000000000
        - title: BinaryFile
          type: object
          required: [name, base64]
          additionalProperties: false
          properties:
            name: *name
            base64: *base64
            folder: {const: false}
            executable: *boolean
            program: *program
            mtime: *mtime
        - title: Folder
          type: object
          required: [name, folder]
          additionalProperties: false
          properties:
            name: *name
            folder: {const: true}
            executable: *boolean
            program: *program
            mtime: *mtime

    Name:
      description: A relative path without `.` or `..`, of up to 32 parts and 1024 bytes, with 255 in a part.
      type: string
      maxLength: 1024
      pattern: '^([^./\x00][^/\x00]{0,254}|\.[^./\x00][^/\x00]{0,253}|\.\.[^/\x00]{1,253})(/([^./\x00][^/\x00]{0,254}|\.[^./\x00][^/\x00]{0,253}|\.\.[^/\x00]{1,253})){0,31}$'
      examples: [main.py, data/input.txt]

    Word:
      description: Under 128 KB. All the words and names of a job must fit in 1 MB.
      type: string
      pattern: *no_nul

    Base64:
      description: The standard alphabet, with padding. Line breaks are ignored.
      type: string
      pattern: '^([A-Za-z0-9+/]{4}|[\r\n])*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?[\r\n]*$'

    EmptyList:
      description: An empty object, as PHP writes it.
      type: array
      maxItems: 0

    AskedLimits:
      description: |
        What is left out comes from the language or the profile. An amount above the host's
        ceiling is refused. Sizes are bytes.
      anyOf:
        - type: object
          additionalProperties: false
          properties:
            wall_ms: {description: Time from the start. The queue and waits for a core are free., type: number, minimum: 0.5}
            cpu_ms: {description: CPU time of all its processes., type: number, minimum: 0.5}
            memory: {type: integer, minimum: 1048576}
            pids: {description: Processes and threads., type: integer, minimum: 1}
            cpus: {description: Cores' worth of CPU., type: number, minimum: 0.0095}
            disk: {description: "What it writes, beyond its input files.", type: integer, minimum: 4096}
            stack: {type: integer, minimum: 65536}
            output: {description: "For stdout and for stderr, each.", type: integer, minimum: 1}
            address_space:
              description: For each process, so that `malloc` fails. It breaks Java and Node.
              type: [integer, "null"]
              minimum: 1048576
        - *empty

    Limits:
      type: object
      properties:
        wall_ms: &count {type: integer, minimum: 0}
        cpu_ms: *count
        memory: *count
        pids: *count
        cpus: &number {type: number, minimum: 0}
        disk: *count
        stack: *count
        output: *count
        address_space: *count

    Verdict:
      enum: [ok, exit, signal, wall_time, cpu_time, memory, pids, disk, output, input, denied, compile, cancelled]

    Result:
      description: What `jailctl run --json` prints, with `files` and the streams' `base64` added.
      type: object
      required: [verdict, message, exit_code, signal, wall_ms, cpu_ms, queue_ms, memory_peak, limits,
        limits_hit, denied, stdout, stderr, not_collected]
      properties:
        verdict: &verdict {$ref: "#/components/schemas/Verdict"}
        message: {description: "The verdict in plain words, for the student.", type: string}
        exit_code: {type: [integer, "null"], minimum: 0, maximum: 255}
        signal: &optional_string {type: [string, "null"]}
        signal_number: *count
        wall_ms: *number
        starved_ms: {description: "The part of `wall_ms` that it waited for a core. It does not count against the limit.", type: number}
        cpu_ms: *number
        queue_ms: *number
        memory_peak: *count
        limits: &known_limits {$ref: "#/components/schemas/Limits"}
        boundary: &boundary
          description: With `gvisor`, a second kernel answers the syscalls of a job.
          enum: [jail, gvisor]
        limits_hit: {type: array, items: *verdict}
        denied:
          description: |
            The syscalls that the jail refused. Those that only root may make, such as `mount`, fail
            with EPERM, have a null `capability`, and don't stop the job.
          type: array
          items:
            type: object
            required: [syscall, capability, count]
            properties: {syscall: *string, capability: *optional_string, count: *count}
        stdout: &stream {$ref: "#/components/schemas/Stream"}
        stderr: *stream
        files:
          description: What `collect` named. A later request takes them as its `files`.
          type: array
          items:
            type: object
            required: [name]
            properties:
              name: *string
              base64: {description: Every file has it., type: string}
              folder: {const: true}
              executable: *boolean
              mtime: {type: [number, "null"]}
        not_collected: &strings {type: array, items: *string}
        not_collected_reasons: {type: object, additionalProperties: *string}
        special_files: {description: Those of `not_collected` that are FIFOs or sockets., type: array, items: *string}
        diagnosed: {description: "With the verdict `exit`: `message` names a likely cause.", type: boolean}
        not_started: {description: The command itself never started., enum: [not_found, not_executable]}
        warm: {description: The runtime had started before the job came., type: boolean}
        forked: {description: That runtime was a copy of a saved one., type: boolean}
        compile: &compiler {$ref: "#/components/schemas/Result", description: The compiler's result.}
      examples:
        - verdict: ok
          message: The program finished.
          exit_code: 0
          signal: null
          wall_ms: 1.1
          starved_ms: 0
          cpu_ms: 0.9
          queue_ms: 0.1
          memory_peak: 262144
          limits: {wall_ms: 10000, cpu_ms: 10000, memory: 268435456, pids: 64, cpus: 1.0,
            disk: 67108864, stack: 67108864, output: 1048576}
          limits_hit: []
          denied: []
          stdout: {text: "hello\n", bytes: 6, truncated: false}
          stderr: {text: "", bytes: 0, truncated: false}
          not_collected: []

    Stream:
      type: object
      required: [text, bytes, truncated]
      properties:
        text: {description: "What was kept, with U+FFFD for what is not UTF-8.", type: string}
        base64: {description: "A run's exact bytes, only where they are not UTF-8.", type: string}
        bytes: {description: "All that was written, kept or not.", type: integer, minimum: 0}
        truncated: *boolean

    Batch:
      type: object
      required: [results]
      properties:
        results:
          description: One for each input. If the sources did not compile, each has the verdict `compile`.
          type: array
          minItems: 1
          items: {$ref: "#/components/schemas/Result"}
        compile: *compiler

    Language:
      type: object
      required: [name, about, extensions, compiled, installed, version, profile, error]
      properties:
        name: *string
        about: *string
        extensions: *strings
        compiled: *boolean
        installed: *boolean
        version: *optional_string
        profile: *optional_string
        error: {description: What is wrong with its definition or toolchain., type: [string, "null"]}
      examples:
        - {name: c, about: C, extensions: [c], compiled: true, installed: true, version: 12.2.0,
          profile: default, error: null}

    Offer:
      type: object
      required: [profiles, capabilities, ceilings]
      properties:
        profiles:
          type: array
          items:
            type: object
            required: [name, about, capabilities, optional, limits]
            properties:
              name: *string
              about: *string
              capabilities: *strings
              optional: *strings
              read: *strings
              execute: *strings
              syscalls: *strings
              image: *optional_string
              boundary: *boundary
              limits: *known_limits
              digest: {description: Changes with any of the profile's settings., type: string}
        capabilities:
          type: array
          items:
            type: object
            required: [name, about]
            properties: {name: *string, about: *string}
        ceilings: *known_limits

    Status:
      allOf:
        - $ref: "#/components/schemas/Offer"
        - type: object
          required: [v, version, max_upload, load, host, totals]
          properties:
            v: {description: The socket protocol's version., type: integer}
            version: *string
            images: {description: "The digest of each image's contents, by its name.", type: object, additionalProperties: *string}
            max_upload: {description: The most bytes of files and input in one job., type: integer}
            load:
              type: object
              required: [slots, running, queue, waiting, draining]
              properties:
                slots: {description: Jobs that may run at once., type: integer}
                running: *count
                queue: {description: Jobs that may wait., type: integer}
                waiting: {description: In the gateway and in the daemon., type: integer}
                memory: *count
                memory_reserved: *count
                draining: *boolean
            host:
              type: object
              properties: {cgroup_version: *count, landlock_abi: *count, cores: *count, rootless: *boolean}
            totals:
              description: Since the daemon started. Times are of the last 1024 jobs.
              type: object
              properties:
                uptime_ms: *count
                verdicts: &counts {type: object, additionalProperties: *count}
                refusals: *counts
                queue_ms: &latency
                  type: object
                  properties: {median: *number, p99: *number, max: *number}
                wall_ms: *latency

    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [kind, code, message]
          properties:
            kind:
              description: Whose fault it is. After `busy`, the same request may be sent again.
              enum: [request, host, busy]
            code:
              description: |
                A stable word for the cause. Each response lists its own. Go by `kind` where you
                don't know the word.
              type: string
            message: {description: "The cause, then what to do.", type: string}
      examples:
        - error: {kind: busy, code: busy, message: "the host's queue is full: send the job again shortly"}
