// Prints what the OpenIGTLink library makes of each message from a loopback port, CRC checked.
#include <igtlClientSocket.h>
#include <igtlImageMessage.h>
#include <igtlMessageHeader.h>
#include <igtlPolyDataMessage.h>
#include <igtlStatusMessage.h>
#include <igtlStringMessage.h>
#include <igtlTransformMessage.h>

#include <cstdlib>
#include <iostream>
#include <string>

using std::cout;

static igtl::ClientSocket::Pointer peer;
static igtl::MessageHeader::Pointer header;

template <class Message> typename Message::Pointer receive() {
  auto message = Message::New();
  message->SetMessageHeader(header);
  message->AllocatePack();
  peer->Receive(message->GetPackBodyPointer(), message->GetPackBodySize());
  if (!(message->Unpack(1) & igtl::MessageHeader::UNPACK_BODY)) std::exit(3);
  return message;
}

static void print(const igtl::Matrix4x4& matrix) {
  for (int row = 0; row < 3; row++)
    for (int column = 0; column < 4; column++) cout << matrix[row][column] << ' ';
}

static void printSurface(igtl::PolyDataMessage::Pointer message) {
  auto points = message->GetPoints();
  auto cells = message->GetPolygons();
  if (!points || !points->GetNumberOfPoints()) return;
  igtlFloat32 point[3];
  igtlUint32 cell[3];
  points->GetPoint(points->GetNumberOfPoints() - 1, point);
  cells->GetCell(cells->GetNumberOfCells() - 1, cell);
  cout << points->GetNumberOfPoints() << ' ' << cells->GetNumberOfCells();
  for (auto value : point) cout << ' ' << value;
  for (auto value : cell) cout << ' ' << value;
}

static void printImage(igtl::ImageMessage::Pointer message) {
  int size[3];
  float spacing[3], centre[3];
  message->GetDimensions(size);
  message->GetSpacing(spacing);
  message->GetOrigin(centre);
  for (auto value : size) cout << value << ' ';
  for (auto value : spacing) cout << value << ' ';
  for (auto value : centre) cout << value << ' ';
  auto voxels = static_cast<unsigned char*>(message->GetScalarPointer());
  cout << message->GetCoordinateSystem() << ' ' << int(voxels[message->GetImageSize() - 1]);
}

int main(int, char** arguments) {
  peer = igtl::ClientSocket::New();
  if (peer->ConnectToServer("127.0.0.1", std::atoi(arguments[1]))) return 2;
  while (true) {
    header = igtl::MessageHeader::New();
    header->InitPack();
    if (peer->Receive(header->GetPackPointer(), header->GetPackSize()) <= 0) return 0;
    header->Unpack();
    const std::string kind = header->GetDeviceType();
    cout << kind << ' ' << header->GetDeviceName() << '|';
    if (kind == "POLYDATA") {
      printSurface(receive<igtl::PolyDataMessage>());
    } else if (kind == "IMAGE") {
      printImage(receive<igtl::ImageMessage>());
    } else if (kind == "TRANSFORM") {
      igtl::Matrix4x4 matrix;
      receive<igtl::TransformMessage>()->GetMatrix(matrix);
      print(matrix);
    } else if (kind == "STRING") {
      cout << receive<igtl::StringMessage>()->GetString();
    } else if (kind == "STATUS") {
      auto status = receive<igtl::StatusMessage>();
      cout << status->GetCode() << ' ' << status->GetStatusString();
    } else {
      return 4;
    }
    cout << std::endl;
  }
}
