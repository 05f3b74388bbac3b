<PlusConfiguration version="2.1">
  <DataCollection StartupDelaySec="1.0">
    <DeviceSet
      Name="sweepguide: Ultrasonix 4DC7-3/40 through Porta"
      Description="Sends every slice of a motorised probe to sweepguide. Set the four Porta paths, Usm and Pci for this scanner." />
    <!-- Depth and the picture's size fix the pixel size: after changing them, change probe.toml. -->
    <Device
      Id="Scanner"
      Type="SonixPortaVideo"
      Depth="150"
      PortaBModeWidth="640"
      PortaBModeHeight="480"
      MotorRotationRangeDeg="58.5"
      StepPerFrame="4"
      ImageToTransducerTransformName="ImageToTransducer"
      Usm="4"
      Pci="3"
      PortaFirmwarePath="C:/Ultrasonix/sdk/porta/fw/"
      PortaSettingPath="C:/Ultrasonix/sdk/porta/dat/"
      PortaLicensePath="C:/Ultrasonix/Settings/"
      PortaLUTPath="C:/Ultrasonix/Settings/LUTS/">
      <DataSources>
        <DataSource Type="Video" Id="BMode" PortName="B" PortUsImageOrientation="UF" BufferSize="300" />
      </DataSources>
      <OutputChannels>
        <OutputChannel Id="Slices" VideoDataSourceId="BMode" />
      </OutputChannels>
    </Device>
    <!-- For a short recording, from which to take the pixel size. -->
    <Device Id="Recorder" Type="VirtualCapture" RequestedFrameRate="60" EnableCapturingOnStart="FALSE">
      <InputChannels>
        <InputChannel Id="Slices" />
      </InputChannels>
    </Device>
  </DataCollection>

  <!-- With a limit of one message, Plus drops most slices whenever it falls behind. -->
  <PlusOpenIGTLinkServer
    OutputChannelId="Slices"
    ListeningPort="18944"
    MaxNumberOfIgtlMessagesToSend="100"
    MaxTimeSpentWithProcessingMs="100"
    SendValidTransformsOnly="TRUE">
    <DefaultClientInfo>
      <MessageTypes>
        <Message Type="IMAGE" />
      </MessageTypes>
      <ImageNames>
        <Image Name="Image" EmbeddedTransformToFrame="Transducer" />
      </ImageNames>
    </DefaultClientInfo>
  </PlusOpenIGTLinkServer>
</PlusConfiguration>
