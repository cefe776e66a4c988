import java.lang.ref.SoftReference;
import java.util.function.Consumer;
import org.jruby.Ruby;
import org.jruby.RubyThread;
import org.jruby.internal.runtime.ThreadService;
import org.jruby.runtime.EventHook;
import org.jruby.runtime.RubyEvent;
import org.jruby.runtime.ThreadContext;

/**
 * Adds event hooks safely. Once it has any hook, JRuby reads the current frame at each raise, and crashes in a thread
 * or fiber whose compiled code has needed none. So every new one gets an empty frame, as JRuby gives Java's threads.
 */
final class Events {
    private Events() {}

    static void listen(Ruby runtime, Log log, Listener listener, RubyEvent... events) throws Exception {
        ThreadService service = runtime.getThreadService();
        if (!(service instanceof FramedThreads)) {
            ThreadService framed = new FramedThreads(runtime, service);
            Internals.copyFields(ThreadService.class, service, framed);
            Internals.field(Ruby.class, "threadService").set(runtime, framed);
            new OwnTracing().install(runtime, log);
        }
        runtime.addEventHook((EventHook) Internals.hidden(Hook.class).newInstance(listener, events, log));
    }

    /** Follows `listen`. JRuby's own event is only for a thread that ends well; this is for all, and for fibers. */
    static void atThreadEnd(Ruby runtime, Consumer<ThreadContext> action) {
        ((FramedThreads) runtime.getThreadService()).atEnd = action;
    }
}

/** A ThreadService is also the thread-local variable for a thread's context, which stays with the first one. */
final class FramedThreads extends ThreadService {
    private final ThreadService first;
    volatile Consumer<ThreadContext> atEnd = context -> {};

    FramedThreads(Ruby runtime, ThreadService first) {
        super(runtime);
        this.first = first;
    }

    @Override
    public ThreadContext registerNewThread(RubyThread thread) {
        ThreadContext context = super.registerNewThread(thread);
        context.preAdoptThread();
        return context;
    }

    @Override
    public void unregisterThread(RubyThread thread) {
        ThreadContext context = thread.getContext();
        if (context != null && thread.getNativeThread() == Thread.currentThread()) atEnd.accept(context);
        super.unregisterThread(thread);
    }

    @Override
    public void unregisterCurrentThread(ThreadContext context) {
        if (context != null && context.getThread() != null) atEnd.accept(context);
        super.unregisterCurrentThread(context);
    }

    @Override
    public SoftReference<ThreadContext> get() {
        return first.get();
    }

    @Override
    public void set(SoftReference<ThreadContext> context) {
        first.set(context);
    }

    @Override
    public void remove() {
        first.remove();
    }
}
