/* Checks plugstack.conf. The plugin is read, never loaded: it may be for another Slurm or machine.
 */
#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>

#include "base/install.h"
#include "cli/doctor/checks.h"
#include "ipc/message.h"
#include "launch/elf.h"

/* One of our lines in plugstack.conf. */
struct entry {
    char *place; /* FILE:LINE */
    char *path, *socket;
    bool required;
    int error;        /* of opening or reading it */
    unsigned release; /* 0 if it does not say */
};

struct entries {
    struct entry *at;
    size_t count;
};

static struct label release_name(unsigned release)
{
    struct label name;
    snprintf(name.text, sizeof name.text, "%u.%02u", release >> 8, release & 0xff);
    return name;
}

static void take_entry(void *entries, const char *path, int number, char *line)
{
    char *rest, *need = strtok_r(line, " \t", &rest), *file = strtok_r(NULL, " \t", &rest);
    if (!file || !strstr(text_basename(file), "rollcall"))
        return;
    struct entry *entry = array_push((struct entries *)entries);
    entry->place = text_format("%s:%d", path, number);
    entry->required = !text_equal(need, "optional");
    text_replace(&entry->path, file);
    for (char *word; (word = strtok_r(NULL, " \t", &rest));)
        if (field_value(word, "socket"))
            text_replace(&entry->socket, field_value(word, "socket"));
}

static unsigned number_at(Elf *elf, const GElf_Sym *symbol)
{
    GElf_Shdr head;
    uint32_t number = 0;
    Elf_Scn *section = elf_getscn(elf, symbol->st_shndx);
    Elf_Data *data = section && gelf_getshdr(section, &head) ? elf_rawdata(section, NULL) : NULL;
    if (data && data->d_buf && data->d_size >= sizeof number &&
        symbol->st_value - head.sh_addr <= data->d_size - sizeof number)
        memcpy(&number, (char *)data->d_buf + (symbol->st_value - head.sh_addr), sizeof number);
    return number;
}

/* -ENOEXEC if it lacks the symbol by which Slurm knows a plugin's release. */
static int read_release(int fd, unsigned *release)
{
    int error = -ENOEXEC;
    GElf_Shdr head;
    GElf_Sym symbol;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &head) || head.sh_type != SHT_DYNSYM)
            continue;
        for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++) {
            if (text_equal(elf_strptr(elf, head.sh_link, symbol.st_name), "plugin_version")) {
                *release = number_at(elf, &symbol) >> 8;
                error = 0;
            }
        }
    }
    elf_end(elf);
    return error;
}

/* Slurm looks for a bare name in PluginDir. */
static void resolve(struct entry *entry)
{
    auto_free char *folders = *entry->path == '/' ? NULL : slurm_setting("PluginDir");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        auto_free char *path = text_format("%s/%s", folder, entry->path);
        if (access(path, F_OK) == 0) {
            text_replace(&entry->path, path);
            return;
        }
    }
    if (*entry->path != '/')
        entry->error = folders ? -ENOENT : -EAGAIN;
}

static int inspect(struct entry *entry)
{
    auto_elf struct elf elf = {0};
    struct stat file;
    auto_close int fd = open(entry->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &file) < 0)
        return -errno;
    if (elf_read(fd, &elf) < 0 || !elf_is_native(&elf))
        return -ENOEXEC;
    return file.st_mode & S_IROTH ? read_release(fd, &entry->release) : -EACCES;
}

static void advise_line(struct finding *finding, const char *plugstack)
{
    auto_free char *example =
        install_path("/proc/self/exe", BIN_DIR, "share/rollcall", "plugstack.conf.example");
    if (plugstack && !slurm_conf_is_cached(plugstack))
        finding_advise(finding, "Put the line from %s in %s.", text_or(example, ""), plugstack);
    else
        finding_advise(finding,
                       "Put the line from %s in the controller's plugstack.conf, and run: scontrol "
                       "reconfigure",
                       text_or(example, ""));
}

static void report_unusable(struct doctor *doctor, const struct entry *entry, unsigned release,
                            enum severity severity)
{
    struct finding *finding = findings_add(
        &doctor->findings, entry->error ? CODE_DOCTOR_PLUGIN : CODE_DOCTOR_PLUGIN_RELEASE,
        entry->required ? SEVERITY_FAIL : severity, BLAME_SITE,
        "%s, named at %s, is built for Slurm %s, but %s has Slurm %s", entry->path, entry->place,
        release_name(entry->release).text, doctor->host, release_name(release).text);
    if (entry->error)
        finding_summarize(finding, "%s, named at %s, %s on %s", entry->path, entry->place,
                          entry->error == -ENOENT   ? "does not exist"
                          : entry->error == -EACCES ? "cannot be read by users"
                                                    : "is not a plugin that can be loaded",
                          doctor->host);
    if (entry->error == -EACCES)
        finding_advise(finding, "Make it and the folders above it readable by everyone.");
    else if (entry->error)
        finding_advise(finding, "Install Rollcall's plugin there, or fix the path.");
    else
        finding_advise(finding, "Install the plugin that is built for %s, and name it there.",
                       release_name(release).text);
    if (severity == SEVERITY_INFO && !entry->required)
        finding_advise(finding, "This matters only if jobs are submitted from this machine.");
    finding_set_subject(finding, entry->path);
}

static void examine_line(struct doctor *doctor, const struct entry *entry)
{
    const char *socket = text_or(entry->socket, LOCAL_SOCKET);
    if (entry->required)
        finding_advise(findings_add(&doctor->findings, CODE_DOCTOR_PLUGIN, SEVERITY_WARN,
                                    BLAME_SITE,
                                    "%s makes the plugin required: where it cannot be loaded, no "
                                    "job starts",
                                    entry->place),
                       "Begin the line with: optional");
    if (doctor->config.path && !text_equal(socket, doctor->config.socket))
        finding_advise(findings_add(&doctor->findings, CODE_DOCTOR_PLUGIN, SEVERITY_FAIL,
                                    BLAME_SITE,
                                    "the plugin looks for rollcalld at %s, but it listens at %s",
                                    socket, doctor->config.socket),
                       "End the line at %s with: socket=%s", entry->place, doctor->config.socket);
}

static bool loads(const struct entry *entry, unsigned release)
{
    return !entry->error && (!release || !entry->release || entry->release == release);
}

/* During an upgrade there may be a line for each release. One of them must load. */
static void judge(struct doctor *doctor, const struct entries *entries, unsigned release,
                  enum severity severity)
{
    const struct entry *loaded = NULL;
    array_each (entry, entries) {
        if (loads(entry, release) && loaded)
            finding_advise(findings_add(&doctor->findings, CODE_DOCTOR_PLUGIN, SEVERITY_FAIL,
                                        BLAME_SITE, "the plugin is loaded twice, by %s and %s",
                                        loaded->place, entry->place),
                           "Remove one of the lines.");
        else if (loads(entry, release))
            loaded = entry;
    }
    array_each (entry, entries) {
        if (entry->error == -EAGAIN && !loaded && !doctor->unknown)
            doctor_unknown(doctor, "slurmctld does not say where PluginDir is");
        else if (entry->error != -EAGAIN && !loads(entry, release) && (!loaded || entry->required))
            report_unusable(doctor, entry, release, severity);
    }
    if (!loaded)
        return;
    buf_puts(&doctor->detail, loaded->path);
    if (loaded->release)
        buf_printf(&doctor->detail, ", for Slurm %s", release_name(loaded->release).text);
    if (!release)
        doctor_unknown(doctor, "; Slurm's own release is not known");
    examine_line(doctor, loaded);
    examine_trackers(doctor, loaded->path);
}

/* A configless login host has no files: srun fetches them each time. */
static void examine_through_srun(struct doctor *doctor)
{
    int loaded = slurm_srun_has_plugin();
    if (loaded < 0)
        doctor_skip(doctor, "there is no slurm.conf here; if it is elsewhere, set SLURM_CONF");
    else if (loaded)
        buf_puts(&doctor->detail, "srun loads it");
    else if (doctor_is_head(doctor) && !doctor_is_node(doctor))
        doctor_skip(doctor, "the head needs none");
    else {
        struct finding *finding = findings_add(
            &doctor->findings, CODE_DOCTOR_PLUGIN, SEVERITY_FAIL, BLAME_SITE,
            "srun does not load the plugin, so jobs from %s are not checked", doctor->host);
        finding_advise(finding, "Install the plugin that is built for this Slurm here.");
        advise_line(finding, NULL);
    }
}

void examine_plugin(struct doctor *doctor)
{
    auto_free char *conf = slurm_conf_path();
    auto_free char *named = slurm_conf_value("PlugStackConfig");
    auto_free char *plugstack = conf ? path_beside(conf, text_or(named, "plugstack.conf")) : NULL;
    if (!plugstack) {
        examine_through_srun(doctor);
        return;
    }
    /* slurmctld loads no SPANK plugin. */
    bool is_node = doctor_is_node(doctor);
    enum severity severity = !is_node && doctor_is_head(doctor) ? SEVERITY_INFO : SEVERITY_FAIL;
    struct entries entries = {0};
    int error = slurm_read_lines(plugstack, take_entry, &entries);
    array_each (entry, &entries) {
        resolve(entry);
        entry->error = entry->error ? entry->error : inspect(entry);
    }
    if (entries.count) {
        judge(doctor, &entries, slurm_release(is_node), severity);
    } else if (error == -EACCES) {
        finding_advise(findings_add(&doctor->findings, CODE_DOCTOR_PLUGIN, severity, BLAME_SITE,
                                    "users' srun cannot read all of %s", plugstack),
                       "Make it, and the files that it includes, readable by everyone.");
    } else {
        advise_line(findings_add(&doctor->findings, CODE_DOCTOR_PLUGIN, severity, BLAME_SITE,
                                 "%s does not %s, so jobs on and from %s are not checked",
                                 plugstack, error == -ENOENT ? "exist" : "name rollcall.so",
                                 doctor->host),
                    plugstack);
    }
    if (severity == SEVERITY_INFO && !doctor->detail.length)
        doctor_skip(doctor, "the head needs none");
    array_each (entry, &entries) {
        free(entry->place);
        free(entry->path);
        free(entry->socket);
    }
    free(entries.at);
}
