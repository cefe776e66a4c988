import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.ref.WeakReference;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import org.jruby.Ruby;
import org.jruby.runtime.Constants;
import org.jruby.runtime.ThreadContext;
import org.jruby.runtime.backtrace.RubyStackTraceElement;

/** The file of lines that `heapreel import` makes a reel of. docs/internals/jruby.md has the format. */
final class Log {
    /** How a `require` or `load` ended. */
    static final int FAILED = 0, ALREADY_LOADED = 1, LOADED = 2;

    private static final int BUFFER_CHARACTERS = 1 << 16;
    private static final long WRITE_INTERVAL_MS = 1000;
    private static final long DEFAULT_MAX_SIZE = 1L << 30;

    /** A fiber, and the thread that it belongs to. JRuby runs one fiber after another on a Java thread. */
    static final class Lane {
        final WeakReference<ThreadContext> context;
        final long thread, fiber;
        /** The file that the innermost `require` or `load` has run so far. */
        String loaded;
        /** Whether the next file that is parsed is that of a `load`. */
        boolean awaitsLoad;
        /** The innermost running method that has fired its probe. */
        RubyCalls.Call call;
        final Headroom headroom = new Headroom();
        /** Counts the hits of `raise`. */
        long raises;

        Lane(ThreadContext context, long fiber) {
            this.context = new WeakReference<>(context);
            this.thread = context.getFiberCurrentThread().getNativeThread().getId();
            this.fiber = fiber;
        }
    }

    private final long began = System.nanoTime();
    final long beganAtMs = System.currentTimeMillis();
    private final File file;
    private final long maxSize;
    private final Set<String> on = ConcurrentHashMap.newKeySet();
    private final ThreadLocal<Lane> lanes = new ThreadLocal<>();
    private final AtomicLong fibers = new AtomicLong();
    private final StringBuilder buffer = new StringBuilder();
    private final Map<String, Long> dropped = new HashMap<>();
    private long written;
    private boolean closed;
    /** A hit was lost for lack of stack or memory. It is a field, as a call could fail there too. */
    volatile boolean overflowed;

    Log(Ruby runtime, Map<String, String> settings) throws IOException {
        file = create(settings.get("control"), settings.get("pid"));
        long size = Long.parseLong(settings.getOrDefault("HEAPREEL_MAX_SIZE", Long.toString(DEFAULT_MAX_SIZE)));
        maxSize = size == 0 ? Long.MAX_VALUE : size;
        String command = new File(runtime.getInstanceConfig().displayedFileName()).getName();
        line("heapreel-jruby-log", 1, settings.get("pid"), settings.get("parent"), Constants.VERSION,
            Constants.RUBY_VERSION, command, beganAtMs * 1_000_000);
        // A class that is first needed at the end of the stack could fail to load for good.
        ThreadContext context = runtime.getCurrentContext();
        context.getSingleBacktrace();
        lane(context);
    }

    /** A process that calls `exec` keeps its id. */
    private static File create(String folder, String pid) throws IOException {
        for (int number = 1; ; number++) {
            try {
                return Files.createFile(new File(folder, pid + "-" + number + ".log").toPath(),
                    PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------"))).toFile();
            } catch (FileAlreadyExistsException taken) {
                continue;
            }
        }
    }

    /** Writes once a second, and to the end when the JVM stops. Ruby sees neither thread. */
    void keepWriting(Collector collector) {
        write();
        Thread writer = new Thread(() -> {
            try {
                for (; ; ) {
                    Thread.sleep(WRITE_INTERVAL_MS);
                    write();
                }
            } catch (InterruptedException stopped) {
                return;
            }
        }, "heapreel");
        writer.setDaemon(true);
        writer.start();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> finish(collector.awaitAll()), "heapreel at exit"));
    }

    private synchronized void finish(long collections) {
        write();
        line("finish", now(), collections);
        write();
        closed = true;
    }

    void turnOn(Collection<String> probes) {
        line("on", String.join(",", probes));
        on.addAll(probes);
    }

    long now() {
        return System.nanoTime() - began;
    }

    Lane lane(ThreadContext context) {
        Lane lane = lanes.get();
        if (lane == null || lane.context.get() != context) {
            lane = new Lane(context, fibers.incrementAndGet());
            lanes.set(lane);
        }
        return lane;
    }

    /** Fires a probe at the running line. Compiled code keeps no line, so that takes a walk of the stack. */
    void hitHere(ThreadContext context, String probe, String name) {
        if (!on.contains(probe)) return;
        try {
            RubyStackTraceElement here = context.getSingleBacktrace();
            String path = here == null ? "" : here.getFileName();
            hit(context, probe, name, path, here == null ? 0 : here.getLineNumber(), FAILED);
        } catch (StackOverflowError | OutOfMemoryError failure) {
            overflowed = true;
        }
    }

    void hit(ThreadContext context, String probe, String name, String path, int line, int outcome) {
        if (!on.contains(probe)) return;
        try {
            Lane lane = lane(context);
            String text = text("hit", probe, now(), lane.thread, lane.fiber, name, path, Math.max(line, 0), outcome);
            synchronized (this) {
                if (written + buffer.length() + text.length() > maxSize) {
                    dropped.put(probe, dropped.getOrDefault(probe, 0L) + 1);
                } else if (!closed && buffer.append(text).length() > BUFFER_CHARACTERS) {
                    write();
                }
            }
        } catch (StackOverflowError | OutOfMemoryError failure) {
            overflowed = true;
        }
    }

    synchronized void line(Object... fields) {
        if (!closed) buffer.append(text(fields));
    }

    private static String text(Object... fields) {
        StringBuilder text = new StringBuilder(128);
        for (Object field : fields) {
            text.append(field == null ? "" : field.toString().replace('\t', ' ').replace('\n', ' ')).append('\t');
        }
        text.setCharAt(text.length() - 1, '\n');
        return text.toString();
    }

    /** The file is open only meanwhile, so no child inherits it. A stream, unlike a channel, ignores interrupts. */
    private synchronized void write() {
        for (Map.Entry<String, Long> hits : dropped.entrySet()) line("dropped", hits.getKey(), hits.getValue());
        dropped.clear();
        if (overflowed) line("note", "no probe fires close to a stack overflow or without memory, and some did not");
        overflowed = false;
        if (closed || buffer.length() == 0) return;
        byte[] bytes = buffer.toString().getBytes(StandardCharsets.UTF_8);
        // A log that was deleted stays so.
        closed = !file.exists();
        if (closed) return;
        try (OutputStream out = new FileOutputStream(file, true)) {
            out.write(bytes);
            buffer.setLength(0);
            written += bytes.length;
        } catch (IOException failure) {
            // The log then lacks its last line, and its reel says that it is incomplete.
            closed = true;
        }
    }
}
