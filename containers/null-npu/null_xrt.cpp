// Stands in for XRT's libxrt_coreutil.so.2. Buffers are ordinary memory; kernels compute nothing.
// An engine's own bookkeeping (token counts, checkpoints) runs on the CPU, and so stays real.
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include <xrt/experimental/xrt_elf.h>
#include <xrt/experimental/xrt_ext.h>
#include <xrt/experimental/xrt_kernel.h>
#include <xrt/experimental/xrt_module.h>
#include <xrt/experimental/xrt_xclbin.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

// Buffers. Engines ask for gigabytes and touch little, so pages are mapped without being reserved.

class xrt::bo_impl {
public:
    explicit bo_impl(size_t requested) : bytes(requested) {
        memory = mmap(nullptr, mapped_bytes(), PROT_READ | PROT_WRITE, MAP_ANONYMOUS | MAP_NORESERVE | MAP_PRIVATE, -1, 0);
        if (memory == MAP_FAILED) {
            throw std::system_error(errno, std::generic_category(), "null NPU buffer");
        }
    }
    bo_impl(const bo_impl &) = delete;
    ~bo_impl() { munmap(memory, mapped_bytes()); }

    const size_t bytes;
    void * memory;

private:
    size_t mapped_bytes() const { return std::max<size_t>(bytes, 1); }
};

xrt::ext::bo::bo(const xrt::device &, size_t bytes) : xrt::bo(std::make_shared<xrt::bo_impl>(bytes)) {}
xrt::bo::~bo() = default;
size_t xrt::bo::size() const { return get_handle()->bytes; }
void * xrt::bo::map() { return get_handle()->memory; }
void xrt::bo::sync(xclBOSyncDirection, size_t, size_t) {}

// The device and its programs. No kernel file is opened; engines look for one kernel by this name.

xrt::xclbin::xclbin(const std::string &) {}
xrt::uuid xrt::xclbin::get_uuid() const { return xrt::uuid(); }
std::vector<xrt::xclbin::kernel> xrt::xclbin::get_kernels() const { return {xrt::xclbin::kernel()}; }
std::string xrt::xclbin::kernel::get_name() const { return "MLIR_AIE_null"; }

xrt::device::device(unsigned int) {}
xrt::device::~device() = default;
xrt::uuid xrt::device::register_xclbin(const xrt::xclbin & program) { return program.get_uuid(); }
void xrt::device::reset() {}

xrt::hw_context::hw_context(const xrt::device &, const xrt::uuid &, access_mode) {}
xrt::hw_context::~hw_context() = default;
xrt::elf::elf(const void *, size_t) {}
xrt::module::module(const xrt::elf &) {}
xrt::ext::kernel::kernel(const xrt::hw_context &, const xrt::module &, const std::string &) {}
xrt::kernel::~kernel() = default;

// Runs. Each is complete as soon as it is started.

xrt::run::run(const xrt::kernel &) {}
xrt::run::~run() = default;
void xrt::run::set_arg_at_index(int, const xrt::bo &) {}
void xrt::run::set_arg_at_index(int, const void *, size_t) {}
void xrt::run::start() {}
ert_cmd_state xrt::run::wait(const std::chrono::milliseconds &) const { return ERT_CMD_STATE_COMPLETED; }

xrt::runlist::runlist(const xrt::hw_context &) {}
xrt::runlist::~runlist() = default;
void xrt::runlist::add(xrt::run &&) {}
void xrt::runlist::add(const xrt::run &) {}
void xrt::runlist::execute() {}
void xrt::runlist::reset() {}
std::cv_status xrt::runlist::wait(const std::chrono::milliseconds &) const { return std::cv_status::no_timeout; }
