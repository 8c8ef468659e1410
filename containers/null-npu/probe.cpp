// A small XRT program that uses a device the way an engine does, and prints what it saw.
#include <iostream>

#include <xrt/experimental/xrt_elf.h>
#include <xrt/experimental/xrt_ext.h>
#include <xrt/experimental/xrt_kernel.h>
#include <xrt/experimental/xrt_module.h>
#include <xrt/experimental/xrt_xclbin.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_hw_context.h>
#include <xrt/xrt_kernel.h>

int main() {
    xrt::device device(0);
    xrt::xclbin program(std::string("no-such-file.xclbin"));
    xrt::hw_context context(device, device.register_xclbin(program), xrt::hw_context::access_mode::shared);
    const std::string name = program.get_kernels().at(0).get_name();
    const char instructions[4] = {};
    xrt::ext::kernel kernel(context, xrt::module(xrt::elf(instructions, sizeof instructions)), name);

    xrt::bo buffer = xrt::ext::bo(device, size_t{4} << 30);
    auto * bytes = static_cast<unsigned char *>(buffer.map());
    bytes[buffer.size() - 1] = 42;
    buffer.sync(XCL_BO_SYNC_BO_TO_DEVICE);

    xrt::run run(kernel);
    run.set_arg(0, 3);
    run.set_arg(1, buffer);
    run.start();
    const bool run_completed = run.wait() == ERT_CMD_STATE_COMPLETED;

    xrt::runlist list(context);
    list.add(run);
    list.add(xrt::run(kernel));
    list.execute();
    const bool list_completed = list.wait(std::chrono::milliseconds(1)) == std::cv_status::no_timeout;
    list.reset();
    buffer.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    device.reset();

    std::cout << "kernel=" << name << " size=" << buffer.size() << " first=" << int{bytes[0]}
              << " last=" << int{bytes[buffer.size() - 1]} << " run=" << run_completed << " list=" << list_completed
              << std::endl;
}
