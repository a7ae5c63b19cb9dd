#include "cli/top/terminal.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <term.h>
#include <termios.h>
#include <unistd.h>

#include "common/common.h"

#define ESCAPE_DELAY_MS 50
#define N_COLOURS 8
#define FALLBACK_NAME "gpumemctl"

static SCREEN *curses;
static struct gmd_screen traits;
static sigset_t waiting_mask;
static volatile sig_atomic_t was_interrupted;

/* For a signal handler, which may not call ncurses. */
static struct termios first_modes;
static char reset_sequence[256];

static void on_interrupt(int number)
{
    (void)number;
    was_interrupted = 1;
}

static void on_fatal_signal(int number)
{
    if (curses && write(STDOUT_FILENO, reset_sequence, strlen(reset_sequence)) >= 0)
        tcsetattr(STDOUT_FILENO, TCSANOW, &first_modes);
    raise(number);
}

static void handle(int number, void (*handler)(int), unsigned flags)
{
    struct sigaction action;
    /* One that is ignored stays so, and a sanitizer keeps its own. */
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = (int)flags}, NULL);
}

/* Before ncurses starts, which then takes only SIGTSTP and SIGWINCH for itself. */
static void handle_signals(void)
{
    static const int fatal[] = {SIGHUP,  SIGQUIT, SIGTERM, SIGPIPE, SIGALRM, SIGUSR1, SIGUSR2,
                                SIGXCPU, SIGABRT, SIGSEGV, SIGBUS,  SIGFPE,  SIGILL};
    for (size_t i = 0; i < GMD_COUNT(fatal); i++)
        handle(fatal[i], on_fatal_signal, SA_RESETHAND);
    handle(SIGINT, on_interrupt, 0);

    /* These arrive only during the wait, so none is missed just before it. */
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGINT);
    sigaddset(&held, SIGWINCH);
    sigprocmask(SIG_BLOCK, &held, &waiting_mask);
}

static void compose_reset_sequence(void)
{
    static const char *const names[] = {"sgr0", "cnorm", "rmkx", "rmcup"};
    for (size_t i = 0; i < GMD_COUNT(names); i++) {
        const char *text = tigetstr(names[i]);
        size_t length = strlen(reset_sequence);
        if (text) /* "$<" starts a delay, which is not for the terminal. */
            snprintf(reset_sequence + length, sizeof(reset_sequence) - length, "%.*s",
                     (int)strcspn(text, "$"), text);
    }
}

/* Returns 0, -ENOENT if it is not described, or -ENOTTY if it cannot move its cursor. */
static int examine(const char *name)
{
    int status;
    if (setupterm(name, STDOUT_FILENO, &status) != OK)
        return status == 1 ? -ENOTTY : -ENOENT;
    int r = tigetstr("cup") ? 0 : -ENOTTY;
    del_curterm(cur_term);
    return r;
}

/* Returns $TERM if the host describes it, else ansi.terminfo's name, else NULL with an error. */
static const char *choose_description(struct gmd_error *error)
{
    const char *name = getenv("TERM");
    int r = -ENOENT;

    if (name && *name)
        r = strcmp(name, "dumb") == 0 ? -ENOTTY : examine(name);
    if (r == 0)
        return name;
    if (r == -ENOENT) {
        /* ncurses takes a whole compiled entry from $TERMINFO, so no file is needed. */
        setenv("TERMINFO", GMD_FALLBACK_TERMINFO, 1);
        if (examine(FALLBACK_NAME) == 0)
            return FALLBACK_NAME;
    }
    gmd_error_set(error,
                  "top cannot draw on a terminal of type '%s'; set TERM, or use 'top --once'",
                  name ? name : "");
    return NULL;
}

int gmd_terminal_open(struct gmd_error *error)
{
    const char *name = choose_description(error);
    if (!name)
        return -ENOTTY;

    /* ncurses would prefer these to the terminal's own size, and miss every resize. */
    unsetenv("LINES");
    unsetenv("COLUMNS");
    gmd_screen_init(&traits, stdout);
    tcgetattr(STDOUT_FILENO, &first_modes);
    handle_signals();
    curses = newterm(name, stdout, stdin);
    if (!curses)
        return GMD_FAIL(error, -ENOTTY, "cannot set the terminal up; use 'top --once'");
    compose_reset_sequence();
    atexit(gmd_terminal_close);

    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    /* As tmux, screen and the console send them. ansi.terminfo has only xterm's. */
    define_key("\033[1~", KEY_HOME);
    define_key("\033[4~", KEY_END);
    nodelay(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    traits.has_colour =
        traits.has_colour && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (short colour = 0; traits.has_colour && colour < N_COLOURS; colour++)
        init_pair((short)(colour + 1), colour, -1);
    return 0;
}

void gmd_terminal_close(void)
{
    if (!curses)
        return;
    endwin();
    delscreen(curses);
    curses = NULL;
    sigprocmask(SIG_SETMASK, &waiting_mask, NULL);
}

bool gmd_terminal_wait(const struct gmd_top *top, uint64_t now_ns)
{
    struct pollfd fds[1 + GMD_TOP_N_FDS] = {{.fd = STDIN_FILENO, .events = POLLIN}};
    struct timespec timeout = gmd_top_wait(top, fds + 1, now_ns);

    ppoll(fds, GMD_COUNT(fds), &timeout, &waiting_mask);
    return !was_interrupted && !(fds[0].revents & (POLLHUP | POLLERR | POLLNVAL));
}

uint32_t gmd_terminal_key(void)
{
    static const uint32_t function_keys[][2] = {
        {KEY_UP, GMD_KEY_UP},         {KEY_DOWN, GMD_KEY_DOWN},
        {KEY_LEFT, GMD_KEY_LEFT},     {KEY_RIGHT, GMD_KEY_RIGHT},
        {KEY_PPAGE, GMD_KEY_PAGE_UP}, {KEY_NPAGE, GMD_KEY_PAGE_DOWN},
        {KEY_HOME, GMD_KEY_HOME},     {KEY_END, GMD_KEY_END},
        {KEY_ENTER, GMD_KEY_ENTER},   {KEY_BACKSPACE, GMD_KEY_BACKSPACE},
        {KEY_BTAB, GMD_KEY_BACK_TAB},
    };
    wint_t key;

    for (int kind; (kind = get_wch(&key)) != ERR;) {
        if (kind == OK && key == ('L' & 0x1f))
            clearok(curscr, TRUE);
        else if (kind == OK && (key == '\b' || key == 0x7f))
            return GMD_KEY_BACKSPACE;
        else if (kind == OK && key > 0 && key < GMD_KEY_BACKSPACE)
            return key;
        for (size_t i = 0; kind == KEY_CODE_YES && i < GMD_COUNT(function_keys); i++)
            if (function_keys[i][0] == key)
                return function_keys[i][1];
    }
    return GMD_KEY_NONE;
}

struct painter {
    const struct gmd_top_view *view;
    size_t line;
};

static void paint_run(void *context, const struct gmd_text_run *run)
{
    struct painter *painter = context;
    attr_t look = (run->is_bold ? A_BOLD : 0) | (run->is_dim ? A_DIM : 0);

    if (run->line >= painter->view->height)
        return;
    if (run->line != painter->line)
        move((int)run->line, 0);
    painter->line = run->line;

    if (traits.has_colour && run->colour >= 0)
        look |= COLOR_PAIR(run->colour + 1);
    if (painter->view->is_old)
        look = run->line == 0 ? look | A_REVERSE : A_DIM;
    attrset(look);
    addnstr(run->text, (int)run->length);
}

void gmd_terminal_show(struct gmd_top *top, uint64_t now_ns)
{
    struct gmd_top_view view = {.height = (size_t)LINES};

    gmd_text_page_init(&view.page, (size_t)COLS, traits.has_unicode);
    gmd_top_view_draw(&view, top, now_ns);
    erase();
    gmd_text_page_visit(&view.page, paint_run, &(struct painter){&view, SIZE_MAX});
    if (view.cursor_line < view.height)
        mvchgat((int)view.cursor_line, 0, -1, A_REVERSE | (view.is_old ? A_DIM : 0), 0, NULL);
    refresh();
    gmd_text_page_deinit(&view.page);
}
